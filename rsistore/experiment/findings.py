"""What the holdout's analyses found. Every figure is for one suite, and none of them selects anything."""

from typing import Literal

from msgspec import Struct

from rsistore.records.trials import Finding


class SuiteLift(Struct, frozen=True):
    tasks: int
    baseline: float
    candidate: float
    lift: float
    interval: tuple[float, float]
    finding: Finding


class Checkpoint(Struct, frozen=True):
    """`suites` has its lift over H0."""

    name: str
    commit: str
    suites: dict[str, SuiteLift]


class Interaction(Struct, frozen=True):
    """Two modules' drops, added up, less the drop when both go back. Above 0, they need each other."""

    size: float
    interval: tuple[float, float]
    found: bool


class Crashes(Struct, frozen=True):
    """Of a suite's `pairs`, those in which the hybrid crashed, and those in which the candidate did."""

    without: int
    candidate: int
    pairs: int


class Attribution(Struct, frozen=True):
    """`commit` is the candidate with these modules as in H0, and a lift in `suites` is the drop to it.

    `coupled` modules go back together, because the harness stops working if one of them goes alone.
    A pair in which the hybrid crashed counts as a tie, and `crashes` has the suites in which one did.
    """

    modules: list[str]
    files: list[str]
    kind: Literal["module", "interaction", "no_interaction", "not_identifiable"]
    coupled: bool
    commit: str | None
    suites: dict[str, SuiteLift]
    interaction: dict[str, Interaction]
    crashes: dict[str, Crashes] = {}


Reach = Literal["transfers", "mixed", "own_suites_only", "no_gain", "untested"]


class Transfer(Struct, frozen=True):
    """One row of the matrix: a source's candidate against that source's own H0, on each suite here."""

    source: str
    store: str
    evolved_on: list[str]
    baseline: str
    candidate: str
    suites: dict[str, SuiteLift]
    reach: Reach


class Control(Struct, frozen=True):
    """A suite's H0, given the search's trials as further attempts. Both lifts are the candidate's.

    `best` takes each task's best attempt, which only a user who has the verifier could pick.
    """

    attempts: int
    once: SuiteLift
    mean: float
    best: SuiteLift


class Finalist(Struct, frozen=True):
    """`selection_score` and `context` are from the search. `suites` has its lift over H0."""

    name: str
    commit: str
    selection_score: float
    context: int
    on_frontier: bool
    best_on: list[str]
    suites: dict[str, SuiteLift]


class Findings(Struct, frozen=True):
    """One that was not declared is empty. `ungraded` counts the analyses' own trials that got no score."""

    checkpoints: list[Checkpoint] = []
    attribution: list[Attribution] = []
    transfer: list[Transfer] = []
    control: dict[str, Control] = {}
    finalists: list[Finalist] = []
    ungraded: int = 0
