"""A trial's cost, tokens, time and metrics, in one line."""

from collections.abc import Callable, Mapping, Sequence

from rsistore.experiment.means import ArmMeans
from rsistore.queries.wording import dollars, duration, joined

_MOST_METRICS = 8


def arms_text(arms: Sequence[ArmMeans]) -> str:
    """What one trial took and measured. A time under a second is not worth a line by itself."""

    def change(values: list[float | None], shown: Callable[[float], str], form: str = "{}") -> str | None:
        texts = ("none" if value is None else shown(value) for value in values)
        return form.replace("{}", " → ".join(texts), 1) if any(values) else None

    names = sorted({name for arm in arms for name in arm.metrics})
    costs = joined(
        change([arm.usd for arm in arms], dollars),
        change([arm.tokens for arm in arms], "{:,.0f}".format, "{} tokens"),
    )
    if not (costs or names or any(arm.seconds >= 1 for arm in arms)):
        return ""
    metrics = (
        f"{name} {' → '.join(_number_text(arm.metrics.get(name)) for arm in arms)}"
        for name in names[:_MOST_METRICS]
    )
    more = f"{len(names) - _MOST_METRICS} more in `--json`" if len(names) > _MOST_METRICS else None
    return "a trial: " + joined(costs, change([arm.seconds for arm in arms], duration), *metrics, more)


def metrics_text(metrics: Mapping[str, float]) -> str:
    return joined(*(f"{name} {_number_text(number)}" for name, number in metrics.items()))


def _number_text(number: float | None) -> str:
    return "none" if number is None else f"{number:,.0f}" if 1000 <= abs(number) < 1e15 else f"{number:.3g}"
