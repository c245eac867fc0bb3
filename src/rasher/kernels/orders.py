"""What a translator gives the compiling process."""

from typing import NamedTuple


class Order(NamedTuple):
    # IR that defines `entry`, and refers to nothing outside itself.
    code: str
    optimisation: int
    # What goes with the product.
    details: object = None


class Declined(Exception):
    """A translator's reason for giving no code."""
