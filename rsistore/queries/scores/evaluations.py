"""The table of `rsis eval`. No figure is stored: each follows from the receipts of one question an arm."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import count, islice, takewhile
from statistics import fmean, stdev

from msgspec import UNSET, Struct, UnsetType
from msgspec.structs import replace

from rsistore.gates.base import raw_value
from rsistore.gates.holdout import interval
from rsistore.gates.maths import t_975
from rsistore.ledger.reader import History
from rsistore.queries.trials import usd_of_receipts
from rsistore.records.base import ONE
from rsistore.records.trials import EVAL, Question, Receipt, Slot
from rsistore.rules.questions import AskedQuestion


class EvalSuite(Struct, frozen=True):
    """Intervals are approximate, at 95%, and for new tasks of the same kind. A lift is over the first arm."""

    mean: float | None
    interval: tuple[float, float] | None
    trials: int
    lift: float | UnsetType | None = UNSET
    lift_interval: tuple[float, float] | UnsetType | None = UNSET


class EvalArm(Struct, frozen=True):
    """One harness with one model. `usd` is what its trials cost, whenever they ran; null is unknown."""

    commit: str
    model: str | None
    usd: float | None
    suites: dict[str, EvalSuite]


class Evaluation(Struct, frozen=True):
    arms: list[EvalArm]


def evaluation_of(questions: Sequence[AskedQuestion], repeats: int | None = None) -> Evaluation:
    """Of each task's first `repeats` trials, or of all that there are."""
    arms, first = list[EvalArm](), None
    for asked in questions:
        receipts = list(_receipts(asked, repeats))
        means, suites = _unit_means(asked, receipts), {}
        for name in sorted({task.suite for task in asked.tasks.values()}):
            own = means[name]
            estimate = _raw_estimate if asked.plan.suites[name].goal else _estimate
            mean, ends = estimate(list(own.values()))
            if ends and estimate is _estimate:
                ends = max(ends[0], 0.0), ends[1]
            trials = sum(asked.tasks[receipt.slot.task].suite == name for receipt in receipts)
            suites[name] = EvalSuite(mean, ends, trials)
            if first is not None:
                lift, ends = estimate([own[unit] - first[name][unit] for unit in own if unit in first[name]])
                suites[name] = replace(suites[name], lift=lift, lift_interval=ends)
        first = means if first is None else first
        model = asked.plan.model.name if asked.plan.model else None
        arms.append(EvalArm(asked.question.arms[0].commit, model, usd_of_receipts(receipts), suites))
    return Evaluation(arms)


def evaluations(history: History, campaign: int) -> list[tuple[str, Evaluation]]:
    """A table for each set of tasks, with its split. The first campaign also has those from before it."""
    tables: dict[tuple[str, ...], list[AskedQuestion]] = defaultdict(list)
    for number in (0, 1) if campaign == 1 else (campaign,):
        for question_id in history.state.questions_of(number):
            if history.store.get(question_id, Question).stage == EVAL:
                asked = history.asked(question_id)
                tasks = (task.content for task in asked.tasks.values())
                tables[(*asked.stage.splits, str(number), *tasks)].append(asked)
    return [(key[0], evaluation_of(questions)) for key, questions in reversed(tables.items())]


def _receipts(asked: AskedQuestion, repeats: int | None) -> Iterator[Receipt]:
    for task in asked.tasks:
        filled = (asked.filled(Slot(0, draw, task)) for draw in islice(count(), repeats))
        yield from (one[1] for one in takewhile(bool, filled) if one)


def _unit_means(asked: AskedQuestion, receipts: Sequence[Receipt]) -> dict[str, dict[str, float]]:
    """By suite and unit. The repeats of a task, and the tasks of a group, count once."""
    scores: dict[tuple[str, str], list[float]] = defaultdict(list)
    for receipt in receipts:
        task, outcome = asked.tasks[receipt.slot.task], asked.gate.classify(receipt)
        if (score := raw_value(receipt) if receipt.goal else outcome.reward / ONE) is not None:
            scores[task.suite, task.unit].append(score)
    means: dict[str, dict[str, float]] = defaultdict(dict)
    for (suite, unit), own in scores.items():
        means[suite][unit] = fmean(own)
    return means


def _estimate(values: Sequence[float]) -> tuple[float | None, tuple[float, float] | None]:
    return (fmean(values), interval(values)) if values else (None, None)


def _raw_estimate(values: Sequence[float]) -> tuple[float | None, tuple[float, float] | None]:
    if len(values) < 2:
        return next(iter(values), None), None
    middle, half = fmean(values), t_975(len(values) - 1) * stdev(values) / len(values) ** 0.5
    return middle, (middle - half, middle + half)
