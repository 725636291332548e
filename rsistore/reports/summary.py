"""One verdict in Markdown, for a pull request's check."""

from rsistore.experiment.results import Judgement
from rsistore.reports.markdown import code
from rsistore.reports.text import verdicts
from rsistore.reports.text.means import arms_text

_MOST_SUITES, _MOST_LOST = 50, 20


def verdict_summary(judged: Judgement, incumbent: str, candidate: str) -> str:
    """`incumbent` and `candidate` are the harnesses' names. All that users wrote goes in code spans."""
    asked = f"less than {judged.margin:g} below" if judged.margin else "better than"
    conclusion = verdicts.conclusion_text(judged)
    facts = [
        verdicts.evidence_text(judged),
        verdicts.interval_text(judged),
        *map(code, verdicts.values_texts(judged.values)),
        code(conclusion) if judged.detail else conclusion,
        code(means) if (means := arms_text(judged.arms)) else "",
        verdicts.questions_text(judged),
        f"lost: {code(verdicts.lost_text(judged, _MOST_LOST))}" if judged.show else "",
        judged.next and f"next: {judged.next}",
    ]
    blocks = [
        f"## {judged.verdict.upper()}: is {code(candidate)} {asked} {code(incumbent)}?",
        "\n".join(f"- {fact}" for fact in facts if fact),
    ]
    if rows := [
        f"| {code(name)} | {tally.pairs:,} | {tally.won:,} | {tally.lost:,} | {'**worse**' * tally.worse} |"
        for name, tally in verdicts.notable_suites(judged, _MOST_SUITES)
    ]:
        blocks.append("\n".join(["| Suite | Pairs | Won | Lost | |", "|:--|--:|--:|--:|:--|", *rows]))
    return "\n\n".join(blocks) + "\n"
