"""A judgement, in three or four lines."""

from collections.abc import Iterator

from rsis.text import Line, Styled, dim, named
from rsistore.experiment.results import Judgement
from rsistore.queries.wording import count, dollars, joined, reason_text

COLOURS = {"keep": "green", "discard": "red", "quarantine": "magenta", "undecided": "yellow"}


def verdict_word(verdict: str) -> Styled:
    return Styled(verdict.upper(), COLOURS.get(verdict, "bold"))


def was_stopped(judged: Judgement) -> bool:
    """An undecided edit that has a decision was left open by its search, and not cut short."""
    return judged.verdict == "undecided" and not judged.decision


def judgement_lines(judged: Judgement) -> Iterator[Line]:
    indent = " " * 6
    yield [verdict_word(judged.verdict), "  ", named(judged.candidate), "  ", judged.hypothesis]
    if evidence := evidence_text(judged):
        yield indent + evidence
    if was_stopped(judged):
        yield f"{indent}stopped before a verdict"
    elif judged.reason != "better":
        yield indent + reason_text(judged.reason) + (f": {judged.detail}" if judged.detail else "")
    if judged.verdict == "keep":
        yield [indent, "last_kept ", named(judged.incumbent), " → ", named(judged.candidate)]
    if judged.recorded:
        yield [indent, dim("this was decided before, so no trial ran")]


def scores_text(judged: Judgement) -> str:
    if judged.incumbent_score is None or judged.candidate_score is None:
        return ""
    return f"{judged.incumbent_score:.2f} → {judged.candidate_score:.2f}"


def evidence_text(judged: Judgement) -> str:
    figures, scores = judged.figures, scores_text(judged)
    split = judged.splits[-1] if judged.splits else ""
    return joined(
        scores and f"{scores} on {split}",
        _size_text(judged),
        f"{figures['won']} won, {figures['lost']} lost" if "won" in figures else None,
        f"{unscored} unscored" if (unscored := figures.get("candidate_unscored")) else None,
        dollars(judged.usd) if judged.usd is not None else None,
    )


def _size_text(judged: Judgement) -> str | None:
    if not (pairs := judged.figures.get("pairs")):
        return count(judged.trials, "trial") if judged.trials else None
    # A deterministic harness runs a task once, however often it is drawn.
    return count(pairs, "pair") + (
        f" drawn from {count(judged.trials, 'trial')}" * (judged.trials < 2 * pairs)
    )
