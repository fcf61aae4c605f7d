"""A task is a job in claudecron's JSON. These modules translate; only job files are stored."""
