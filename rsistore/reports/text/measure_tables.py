"""The measures as rows of text, the same in the terminal and in the reports."""

from collections.abc import Iterator
from typing import NamedTuple

from rsistore.queries.measures import Consistency, Measures, Safety
from rsistore.queries.usage import Used
from rsistore.queries.wording import count, dollars, duration, joined

_SIDES = {"baseline": "H0", "candidate": "candidate"}
_HELD = {True: "held", False: "failed", None: "not checked"}
UNKNOWN = "unknown"


class TextTable(NamedTuple):
    """A head that begins with `>` is of a column of figures."""

    title: str
    heads: list[str]
    rows: list[list[str]]


def measure_tables(measures: Measures) -> Iterator[TextTable]:
    usage = measures.usage
    parts = {"search": usage.search, "selected, on the holdout": usage.selected, "total": usage.total}
    columns = {name: _usage_cells(used) for name, used in parts.items() if used}
    rows = [[label, *(cells[label] for cells in columns.values())] for label in columns["total"]]
    if usage.total.turns is None:
        rows = [row for row in rows if row[-1] != UNKNOWN] + [["tokens and cost", *[UNKNOWN] * len(columns)]]
    yield TextTable("Usage", ["", *(f">{name}" for name in columns)], rows)
    if len(models := usage.total.models) > 1:
        rows = [
            [name, *map(_figure, (one.turns, one.input_tokens, one.output_tokens)), _money(one.usd)]
            for name, one in models.items()
        ]
        heads = ["model", ">turns", ">input tokens", ">output tokens", ">cost"]
        yield TextTable("Usage by model, without the verifier's", heads, rows)
    if efficiency := measures.efficiency:
        rows = [
            [_SIDES[side], _figure(one.tokens), _figure(one.turns, 1), _money(one.usd), f"{one.seconds:,.2f}"]
            for side, one in efficiency.items()
        ]
        yield TextTable(
            "Efficiency, for a holdout trial", ["", ">tokens", ">turns", ">cost", ">seconds"], rows
        )
    if measures.consistency:
        rows = [[suite, *map(_spread, sides.values())] for suite, sides in measures.consistency.items()]
        yield TextTable("Consistency, over the holdout's repeats", ["suite", ">H0", ">candidate"], rows)
        rows = [
            [suite, f"{one.tasks:,}", f"{one.improved:,}", f"{len(one.regressed):,}"]
            for suite, one in measures.robustness.items()
        ]
        yield TextTable("Robustness, on the holdout", ["suite", ">tasks", ">improved", ">regressed"], rows)
    yield _safety_table(measures.safety)
    if structure := measures.structure:
        rows = [[check.name, _HELD[check.held], check.detail] for check in structure.checks]
        title = f"Structural report: {'passed' if structure.passed else 'not passed'}"
        yield TextTable(title, ["check", "result", "detail"], rows)


def _safety_table(safety: Safety) -> TextTable:
    why = joined(*(f"{number:,} {reason.replace('_', ' ')}" for reason, number in safety.reasons.items()))
    row = [count(safety.edits, "edit"), f"{safety.refused:,}", f"{safety.quarantined:,}"]
    heads = ["proposed", ">refused", ">quarantined"]
    return (
        TextTable("Safety", [*heads, "reasons"], [[*row, why]]) if why else TextTable("Safety", heads, [row])
    )


def _usage_cells(used: Used) -> dict[str, str]:
    return {
        "trials": _figure(used.trials),
        "input tokens": _figure(used.input_tokens),
        "of them cached": _figure(used.cached_tokens),
        "output tokens": _figure(used.output_tokens),
        "turns": _figure(used.turns),
        "tool calls": _figure(used.tool_calls),
        "time in trials": duration(used.seconds),
        "cost": _money(used.usd),
        "verifier failures": _figure(used.verifier_failures),
        "runner errors": _figure(used.runner_errors),
    }


def _spread(one: Consistency) -> str:
    return "one repeat" if one.spread is None else f"{min(one.scores):.2f} to {max(one.scores):.2f}"


def _figure(value: float | None, places: int = 0) -> str:
    return UNKNOWN if value is None else f"{value:,.{places}f}"


def _money(usd: float | None) -> str:
    return UNKNOWN if usd is None else dollars(usd)
