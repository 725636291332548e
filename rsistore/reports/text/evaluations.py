"""The table of `rsis eval`, the same in the terminal and in the viewer."""

from collections.abc import Iterator

from rsistore.queries.scores.evaluations import EvalSuite, Evaluation
from rsistore.queries.wording import dollars

# A head that begins with `>` is that of a column of numbers.
EVAL_HEADS = (
    "harness",
    "model",
    "suite",
    ">trials",
    ">mean",
    "95% interval",
    ">lift",
    "95% interval",
    ">cost",
)
EVAL_NOTE = "A lift is over the first row's harness and model. Intervals are not corrected for their number."


def evaluation_rows(evaluation: Evaluation) -> Iterator[list[str]]:
    """Each begins with its commit. An arm's cost is that of all its suites, so it stands once."""
    for arm in evaluation.arms:
        cost = "" if arm.usd is None else dollars(arm.usd)
        for name, suite in arm.suites.items():
            yield [arm.commit, arm.model or "", name, f"{suite.trials:,}", *_cells(suite), cost]
            cost = ""


def _cells(suite: EvalSuite) -> Iterator[str]:
    for value, ends, sign in ((suite.mean, suite.interval, ""), (suite.lift, suite.lift_interval, "+")):
        yield _number(value, sign) if isinstance(value, float) else ""
        yield " to ".join(_number(end, sign) for end in ends) if ends else ""


def _number(value: float, sign: str) -> str:
    return f"{value:{sign}.2f}" if not value or 0.01 <= abs(value) < 1000 else f"{value:{sign}.3g}"
