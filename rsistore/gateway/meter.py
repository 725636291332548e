"""What the gateway needs of a budget."""

from typing import Literal, NamedTuple, Protocol

Role = Literal["harness", "verifier", "proposer", "environment"]


class CallCost(NamedTuple):
    """`nano_usd` is None when the model has no price."""

    tokens: int
    nano_usd: int | None


class Meter(Protocol):
    """Thread-safe. A reservation that is never settled counts as spent."""

    def reserve(self, role: Role, worst_case: CallCost) -> str | None:
        """Durably set a call's worst case aside, and return the reservation's id.

        Returns None if it would fit only once a call in flight has settled: wait, and ask again.
        Raises Stopped if the budget cannot pay for it.
        """

    def settle(self, reservation: str, actual: CallCost | None) -> None:
        """End a call. None means that its cost is unknown, so the worst case stands."""


class Unmetered:
    """For a call that belongs to no campaign."""

    def reserve(self, role: Role, worst_case: CallCost) -> str:
        return ""

    def settle(self, reservation: str, actual: CallCost | None) -> None:
        pass
