"""The one kind of failure that ends a command."""


class CouldNotLook(Exception):
    """Its text is the one line that the user gets, with exit status 2."""
