"""One verdict in Markdown, for a pull request's check."""

from collections.abc import Sequence

from msgspec.structs import astuple

from rsistore.experiment.results import Judgement, lost_names
from rsistore.queries.browsing.lost_tasks import LostExample
from rsistore.reports.markdown import code
from rsistore.reports.text import verdicts
from rsistore.reports.text.means import arms_text

_MOST_SUITES = 50


def verdict_summary(
    judged: Judgement, incumbent: str, candidate: str, lost: Sequence[LostExample] = ()
) -> str:
    """`incumbent` and `candidate` are the harnesses' names. All that users wrote goes in code spans."""
    asked = f"better than {code(incumbent)}"
    if judged.margin:
        asked = f"no worse than {code(incumbent)}, by a margin of {judged.margin:g}"
    conclusion = verdicts.conclusion_text(judged)
    facts = [
        verdicts.evidence_text(judged),
        verdicts.interval_text(judged),
        *map(code, verdicts.values_texts(judged.values)),
        code(conclusion) if judged.detail else conclusion,
        code(means) if (means := arms_text(judged.arms)) else "",
        verdicts.questions_text(judged),
        f"next: {advice}" if (advice := verdicts.advice_text(judged)) else "",
    ]
    blocks = [
        f"## {judged.verdict.upper()}: is {code(candidate)} {asked}?",
        "\n".join(f"- {fact}" for fact in facts if fact),
    ]
    if rows := [
        f"| {code(name)} | {tally.pairs:,} | {tally.won:,} | {tally.lost:,} | {'**worse**' * tally.worse} |"
        for name, tally in verdicts.notable_suites(judged, _MOST_SUITES)
    ]:
        blocks.append("\n".join(["| Suite | Pairs | Won | Lost | |", "|:--|--:|--:|--:|:--|", *rows]))
    if rows := [f"| {' | '.join(text and code(text) for text in astuple(one))} |" for one in lost]:
        head = f"| Lost ({len(rows)} of {len(lost_names(judged)):,}) | Input | Target | Before | After |"
        blocks.append("\n".join([head, "|:--|:--|:--|:--|:--|", *rows]))
    return "\n\n".join(blocks) + "\n"
