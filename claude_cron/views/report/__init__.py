"""The account of a period: its figures, and the page that shows them."""
