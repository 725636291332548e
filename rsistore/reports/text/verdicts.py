"""The sentences of a verdict, which the terminal and a pull request's summary share."""

from collections.abc import Mapping

from rsistore.experiment.results import Judgement, RawValues, SuiteTally, fall_past_margin, lost_names
from rsistore.queries.wording import (
    SEE_LOST,
    STORED_BOUND,
    count,
    dollars,
    joined,
    lift_text,
    paths_text,
    reason_text,
    value_text,
)

DETERMINISTIC_ADVICE = (
    "the harness looks deterministic: if it is, set `harness.deterministic`, so that each task counts once"
)


def was_stopped(judged: Judgement) -> bool:
    """An undecided edit that has a decision was left open by its search, and not cut short."""
    return judged.verdict == "undecided" and not judged.decision


def scores_text(judged: Judgement) -> str:
    if judged.incumbent_score is None or judged.candidate_score is None:
        return ""
    return f"{judged.incumbent_score:.2f} → {judged.candidate_score:.2f}"


def evidence_text(judged: Judgement) -> str:
    figures, scores = judged.figures, scores_text(judged)
    split = judged.splits[-1] if judged.splits else ""
    return joined(
        scores and f"{scores} on {split}" + (f" of {judged.suite}" if judged.suite else ""),
        _size_text(judged),
        f"{figures['won']} won, {figures['lost']} lost" if "won" in figures else None,
        f"{unscored} unscored" if (unscored := figures.get("candidate_unscored")) else None,
        dollars(judged.usd) if judged.usd is not None else None,
    )


def _size_text(judged: Judgement) -> str | None:
    if not (pairs := judged.figures.get("pairs")):
        return count(judged.trials, "trial") if judged.trials else None
    # Under `paired`, a deterministic harness runs a task once, however often it is drawn.
    is_redrawn = judged.decision and judged.trials < 2 * pairs
    return count(pairs, "pair") + (f" drawn from {count(judged.trials, 'trial')}" if is_redrawn else "")


def interval_text(judged: Judgement) -> str:
    if not judged.interval:
        return ""
    low, high = map(lift_text, judged.interval)
    if judged.reason in ("better", "suite_worse") and low == lift_text(0) != high:
        return f"the lift is above 0, and at most {high} (90% interval)"
    return f"the lift is between {low} and {high} (90% interval)"


def conclusion_text(judged: Judgement) -> str:
    """Why the verdict is what it is. A plain KEEP needs no words."""
    if was_stopped(judged):
        return "stopped before a verdict"
    if judged.reason == "better":
        return ""
    if judged.reason == "no_worse":
        return f"no worse: any loss is less than the margin of {judged.margin:g}"
    if judged.finding == "worse" and judged.reason != "suite_worse":
        return "it is shown to be worse"
    detail = judged.detail
    if judged.finding == "little_gain" and judged.interval:
        detail = f"any gain is below {lift_text(judged.interval[1])}"
    elif judged.finding == "too_few_trials" and (fall := fall_past_margin(judged)):
        detail = f"it scored {fall:.2f} lower, and the margin is {judged.margin:g}"
    elif judged.finding == "too_few_trials" and judged.margin:
        detail = f"too few trials to rule out a loss of {judged.margin:g}"
    elif judged.finding == "too_few_trials":
        won, lost = judged.figures["won"], judged.figures["lost"]
        detail = "too few trials to tell" + (f", since {won} won to {lost} lost may be chance" * (won > lost))
    return reason_text(judged.reason) + (f": {detail}" if detail else "")


def advice_text(judged: Judgement) -> str:
    """The next step, for a view that shows the lost tasks itself."""
    return "" if judged.next.startswith(SEE_LOST) else judged.next


def questions_text(judged: Judgement) -> str:
    if judged.questions < 2 or judged.reason == "accepted":
        return ""
    return f"question {judged.questions} of this edit: each has its own chance of a false KEEP"


def values_texts(values: Mapping[str, RawValues]) -> list[str]:
    """The means of the suites with a `goal`, and what their scores are."""
    texts = [
        joined(
            f"{name}: {value_text(one.incumbent)} → {value_text(one.candidate)} on average",
            f"{one.goal} is better",
            "self-reported" if one.self_reported else None,
            f"{count(one.failed, 'trial')} of the candidate gave no number" if one.failed else None,
        )
        for name, one in values.items()
    ]
    return [*texts, "with a goal, a score is the share of pairs won"] if texts else []


def stored_text(judged: Judgement) -> str:
    if "afresh" in judged.figures:
        return "the incumbent did better than in its stored trials, so the test was made again on fresh ones"
    return f"against stored trials: {STORED_BOUND}" if judged.stored_incumbent else ""


def lost_text(judged: Judgement, most: int) -> str:
    """The verdict counts pairs, and a task can be in several."""
    names, pairs = lost_names(judged), judged.figures.get("lost", 0)
    return paths_text(names, most) + (f" (in {pairs:,} pairs)" if pairs > len(names) else "")


def notable_suites(judged: Judgement, most: int) -> list[tuple[str, SuiteTally]]:
    """Where there are several: those shown to be worse, and then those that differ most."""
    ranked = sorted(judged.suites.items(), key=lambda one: (not one[1].worse, -abs(one[1].won - one[1].lost)))
    return ranked[:most] if len(ranked) > 1 else []
