"""A train task of each suite, as the harness will get it."""

from collections.abc import Iterator, Mapping

from rsis.text import Line, dim
from rsistore.campaign.planning.scoring import TaskExample

_ENDS = 10  # lines, at each end of a long input


def example_lines(examples: Mapping[str, TaskExample]) -> Iterator[Line]:
    for suite, task in examples.items():
        lines = task.input.rstrip("\n").split("\n")
        if len(lines) > 2 * _ENDS + 1:
            lines[_ENDS:-_ENDS] = ["[…]"]
        yield ""
        yield [dim(f"a train task, {suite}/{task.id}, as the harness gets it:")]
        for line in lines:
            yield [dim("  │ "), line]
        if task.target:
            yield [dim("  target: "), " or ".join(task.target).replace("\n", "\\n")[:300]]
