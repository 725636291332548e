"""`must_pass`: tasks on which a candidate needs the full reward before it is compared at all."""

from collections.abc import Generator, Sequence

from rsistore.errors import BadInput
from rsistore.gates.base import CANDIDATE, Case, Need, Outcome
from rsistore.records.base import ONE
from rsistore.records.plans import TaskRef
from rsistore.records.trials import Slot, Verdict


def normalised(names: Sequence[str | int]) -> tuple[str, ...]:
    """As the plan pins them, whatever their order in rsis.toml."""
    return tuple(sorted({str(name) for name in names}))


def check_names(names: Sequence[str], tasks: Sequence[TaskRef]) -> None:
    known = {name for task in tasks for name in _names(task)} if names else set()
    for name in names:
        if name not in known:
            message = f"rsis.toml: `gate.must_pass` names {name!r}, which is no validation task or suite"
            hint = "give its id, suite/id or suite, and place it in validation with the task's `split`"
            raise BadInput("config", message, hint)


def slots(names: Sequence[str], case: Case, cap: int) -> list[Slot]:
    if not names:
        return []
    # Past the last draw, so that no pair reuses a trial that is known to have passed.
    draw, wanted = 0 if case.deterministic else cap, set(names)
    return [Slot(CANDIDATE, draw, task.name) for task in case.tasks if wanted.intersection(_names(task))]


def failure(names: Sequence[str], case: Case, cap: int) -> Generator[Need, Sequence[Outcome], Verdict | None]:
    """A discard, or None if the candidate passed them all."""
    if needed := slots(names, case, cap):
        outcomes = yield Need(needed)
        if any(outcome.kind == "plumbing" for outcome in outcomes):
            return Verdict("discard", "plumbing")
        if failed := sum(outcome.reward < ONE for outcome in outcomes):
            return Verdict("discard", "must_pass", figures={"must_pass_failed": failed})
    return None


def _names(task: TaskRef) -> tuple[str, str, str]:
    suite, _, task_id = task.name.partition("/")
    return task.name, suite, task_id
