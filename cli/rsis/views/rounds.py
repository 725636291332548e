"""A loop's table, which grows by a row as each round ends."""

import sys
import time
from collections.abc import Iterator

from rsis.terminal import Terminal, print_lines
from rsis.text import Line, Piece, dim, excerpt, named, next_step
from rsis.views.costs import spending_text
from rsis.views.verdicts import verdict_word
from rsistore.experiment.results import LoopResult, Round
from rsistore.queries.wording import count, dollars, duration, joined, reason_text
from rsistore.reports.text.verdicts import DETERMINISTIC_ADVICE, scores_text, was_stopped

_WIDTHS = {"round": 6, "verdict": 11, "commit": 8, "selection": 12, "trials": 7, "spent": 8, "time left": 10}
_GAP = " "

_STOPS = {
    "patience": "`proposer.patience` ran out",
    "exhausted": "the proposer has no more edits",
    "budget": "stopped by the budget",
    "infra": "stopped by infrastructure",
    "interrupted": "interrupted",
}


class RoundsTable(Terminal):
    """With --json the rows are progress, and go to standard error."""

    def __init__(self, *, is_result: bool) -> None:
        super().__init__()
        self._stream = sys.stdout if is_result else sys.stderr
        self._began, self._played, self._has_heads = time.monotonic(), 0, False

    def round_ended(self, ended: Round, total: int) -> None:
        self.close()
        heads = [] if self._has_heads else [_row([*map(dim, _WIDTHS), dim("hypothesis")])]
        self._has_heads = True
        print_lines([*heads, *_round_lines(ended, total, self._time_left(ended, total))], self._stream)

    def _time_left(self, ended: Round, total: int) -> str:
        """At the pace of the rounds that this command has played."""
        if not ended.spent or ended.round >= total:
            return ""
        self._played += 1
        return duration((time.monotonic() - self._began) / self._played * (total - ended.round))


def _round_lines(ended: Round, total: int, time_left: str) -> Iterator[Line]:
    usd = ended.spent.usd if ended.spent else None
    why = reason_text(ended.reason, (ended.incumbent_score, ended.candidate_score))
    why += f": {ended.detail}" if ended.detail else ""
    yield _row(
        [
            f"{ended.round}/{max(total, ended.round)}",
            verdict_word(ended.verdict),
            named(ended.candidate) if ended.candidate else "",
            scores_text(ended),
            f"{ended.trials:,}" if ended.trials else "",
            dollars(usd) if usd else "",
            time_left,
            excerpt(ended.hypothesis, 60),
        ]
    )
    if ended.verdict != "keep" and ended.reason not in ("futile", "cap"):
        yield _row(["", dim(excerpt(why, 200))])


def _row(cells: list[Piece]) -> Line:
    line: list[Piece] = []
    for cell, width in zip(cells[:-1], _WIDTHS.values(), strict=False):
        line += [cell, " " * (width - len(cell if isinstance(cell, str) else cell.text)) + _GAP]
    return [*line, cells[-1]]


def summary_lines(looped: LoopResult) -> Iterator[Line]:
    ended = [one for one in looped.rounds if not was_stopped(one)]
    kept = sum(one.verdict == "keep" for one in ended)
    if ended:
        yield ""
    result = f"{kept or 'none'} of {count(len(ended), 'round')} kept" if ended else "no round has ended"
    yield joined(result, _STOPS.get(looped.stopped), spending_text(looped.spent))
    for unfinished in looped.rounds[len(ended) :]:
        yield [f"round {unfinished.round} is ", verdict_word("undecided"), ": ", named(unfinished.candidate)]
    if any(one.looks_deterministic for one in ended):
        yield [dim(DETERMINISTIC_ADVICE)]
    if looped.stopped in ("budget", "infra", "interrupted"):
        return
    if kept:
        yield ["last_kept is ", named(looped.last_kept), "; only the holdout measures how much it gained"]
        yield next_step("`rsis diff H0 last_kept`, then `rsis freeze` and `rsis holdout --once`")
    else:
        yield ["the loop found no gain; last_kept is still ", named(looped.last_kept)]
