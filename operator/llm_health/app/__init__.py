"""Joins gathering, deciding and reporting: continuously in `monitor`, and once in `scan`."""
