"""A judgement, in a few lines."""

from collections.abc import Iterator

from rsis.text import Line, Styled, dim, named
from rsistore.experiment.results import Judgement
from rsistore.queries.wording import count, joined
from rsistore.reports.text import verdicts
from rsistore.reports.text.means import arms_text

COLOURS = {"keep": "green", "discard": "red", "quarantine": "magenta", "undecided": "yellow"}
_INDENT = " " * 6
_MOST_SUITES, _MOST_LOST = 8, 5


def verdict_word(verdict: str) -> Styled:
    return Styled(verdict.upper(), COLOURS.get(verdict, "bold"))


def judgement_lines(judged: Judgement, *, lists_tasks: bool = False) -> Iterator[Line]:
    yield [verdict_word(judged.verdict), "  ", named(judged.candidate), "  ", judged.hypothesis]
    yield from _indented(verdicts.evidence_text(judged), verdicts.interval_text(judged))
    yield from _indented(*verdicts.values_texts(judged.values))
    if judged.reference not in (None, judged.incumbent):
        yield [_INDENT, "against ", named(judged.reference), ", the last harness that was kept for a gain"]
    yield from _suite_lines(judged)
    yield from _indented(arms_text(judged.arms))
    yield from _indented(
        verdicts.conclusion_text(judged), verdicts.questions_text(judged), verdicts.stored_text(judged)
    )
    if judged.verdict == "keep" and judged.decision:
        yield [_INDENT, "last_kept ", named(judged.incumbent), " → ", named(judged.candidate)]
    if judged.recorded:
        yield [_INDENT, dim("this was decided before, so no trial ran")]
    if judged.looks_deterministic:
        yield [_INDENT, dim(verdicts.DETERMINISTIC_ADVICE)]
    if step := verdicts.advice_text(judged) if lists_tasks or judged.show else judged.next:
        yield [_INDENT, dim("next: "), step]


def lost_lines(judged: Judgement, indent: str = _INDENT) -> Iterator[Line]:
    if judged.show:
        yield [indent, dim("lost:     "), verdicts.lost_text(judged, _MOST_LOST)]
        yield [indent, dim("see why:  "), judged.show]


def _indented(*texts: str) -> list[str]:
    return [_INDENT + text for text in texts if text]


def _suite_lines(judged: Judgement) -> Iterator[Line]:
    shown = verdicts.notable_suites(judged, _MOST_SUITES)
    width = max((len(name) for name, _ in shown), default=0)
    for name, tally in shown:
        counts = joined(count(tally.pairs, "pair"), f"{tally.won} won, {tally.lost} lost")
        yield [_INDENT, f"  {name:{width}}  {counts}", Styled(" · worse", "red") if tally.worse else ""]
    if shown and (more := len(judged.suites) - len(shown)):
        yield [_INDENT, dim(f"  and {count(more, 'more suite')}, which `--json` lists")]
