"""The steps of one run, which the worker takes in order."""
