"""What we keep of a node."""

from typing import NamedTuple


class Node(NamedTuple):
    name: str
    uid: str = ""
    cordoned: bool = False
    # Empty unless it is broken. The fault is in our own words, and the quote in those of whoever found it.
    fault: str = ""
    quote: str = ""

    @property
    def said(self) -> str:
        return f'{self.fault} ("{self.quote}")' if self.quote else self.fault
