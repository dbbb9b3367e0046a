"""Joins gathering, deciding and reporting: for good in `monitor`, and for one look in `look`."""
