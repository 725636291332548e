"""A judgement, in three or four lines."""

from collections.abc import Iterator

from rsis.text import Line, Styled, count, dim, dollars, joined, named
from rsistore.campaign.results import Judgement

COLOURS = {"keep": "green", "discard": "red", "quarantine": "magenta", "undecided": "yellow"}

REASONS = {
    "futile": "no sign of a gain worth more trials",
    "cap": "the evidence fell short by the last pair",
    "coverage": "it crashes or times out more often than the incumbent",
    "plumbing": "the evidence contradicts the plan",
    "must_pass": "it failed a task that must pass",
    "screened_out": "it did not look better on train",
    "cheaper": "it is cheaper, and as good",
    "not_cheaper": "it is not cheaper",
    "not_as_good": "it is not shown to be as good",
    "unknown_cost": "the cost of a trial is unknown",
    "identical": "it is the same harness as last_kept",
    "reward_hack": "it holds what only the verifier should know",
    "missing_trajectory": "a trial called a model and left no trajectory",
    "outranked": "another candidate did better",
    "not_editable": "it changes a file that may not change",
    "too_large": "it grows the harness past `proposer.max_growth`",
    "check_failed": "it failed the check command",
    "smoke_failed": "it failed the smoke trial",
    "no_proposal": "the proposer gave no usable edit",
    "repeated": "this harness was judged before",
}


def verdict_word(verdict: str) -> Styled:
    return Styled(verdict.upper(), COLOURS.get(verdict, "bold"))


def reason_text(reason: str) -> str:
    return REASONS.get(reason, reason.replace("_", " "))


def judgement_lines(judged: Judgement) -> Iterator[Line]:
    indent = " " * 6
    yield [verdict_word(judged.verdict), "  ", named(judged.candidate), "  ", judged.hypothesis]
    if evidence := evidence_text(judged):
        yield indent + evidence
    if judged.verdict == "undecided":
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
    size = (
        count(figures["pairs"], "pair")
        if "pairs" in figures
        else judged.trials and count(judged.trials, "trial")
    )
    split = "train" if judged.reason == "screened_out" else judged.splits[-1] if judged.splits else ""
    return joined(
        scores and f"{scores} on {split}",
        size or None,
        f"{figures['won']} won, {figures['lost']} lost" if "won" in figures else None,
        f"{unscored} unscored" if (unscored := figures.get("candidate_unscored")) else None,
        dollars(judged.usd) if judged.usd is not None else None,
    )
