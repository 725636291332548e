"""What a comparison may ask in place of "is it better?"."""

from rsistore.records.base import Part


class NoWorse(Part, frozen=True, tag_field="type", tag="no_worse"):
    """The candidate is less than `margin`, in millionths, below the last harness that was kept for a gain."""

    margin: int


class BetterOn(Part, frozen=True, tag_field="type", tag="better_on"):
    """The candidate is better on one suite."""

    suite: str


class Accepted(Part, frozen=True, tag_field="type", tag="accepted"):
    """The candidate is kept with no test, for the signer's reasons."""

    why: str


Claim = NoWorse | BetterOn | Accepted
