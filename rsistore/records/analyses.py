"""What `freeze` declares beyond H0 against the candidate. Each `arm` is a place among the attempt's arms."""

from rsistore.records.base import Count, Id, Part


class Hybrid(Part, frozen=True):
    """The candidate with some modules as they were in H0. It has no arm if it did not work on train."""

    modules: tuple[str, ...]
    arm: Count | None


class Source(Part, frozen=True):
    """Another experiment's H0 and frozen candidate. `head` was its last entry, and is not stored here."""

    name: str
    store: str
    head: Id
    suites: tuple[str, ...]  # those that it trained or selected on
    baseline_arm: Count
    candidate_arm: Count


class Analyses(Part, frozen=True):
    """They measure, and never select."""

    checkpoints: tuple[Count, ...] = ()  # the arms of H0, H1…
    finalists: tuple[Count, ...] = ()
    modules: dict[str, tuple[str, ...]] = {}  # the paths in which the candidate differs from H0
    hybrids: tuple[Hybrid, ...] = ()
    sources: tuple[Source, ...] = ()
    control_trials: Count = 0  # the search's, which H0 gets for further attempts

    def control_sweeps(self, tasks: int) -> int:
        return max(self.control_trials // tasks, 1) if self.control_trials else 0
