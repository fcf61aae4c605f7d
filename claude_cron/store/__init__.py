"""What is kept under the base directory."""
