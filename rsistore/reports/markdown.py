"""The report as a summary for a pull request. Stored text goes in code spans, where nothing is markup."""

import re
from collections.abc import Iterator

from rsistore.exchange.exporters.tables import selection_scores
from rsistore.experiment.outputs import MARKDOWN_MARK
from rsistore.queries.analyses import described
from rsistore.queries.changes import changed_files
from rsistore.queries.texts import shortened, visible
from rsistore.queries.wording import count, joined, reason_text
from rsistore.records.base import short
from rsistore.reports.content import ReportContent, spent_text
from rsistore.reports.text.means import arms_text
from rsistore.reports.text.verdicts import values_texts
from rsistore.store.diffs import patch_of

# With these, it stays within the 65,536 characters of a comment on GitHub.
MOST_ROUNDS = 30
MOST_FILES = 20
PATCH_CHARACTERS = 12_000


def markdown_report(content: ReportContent) -> str:
    blocks = [
        f"## {content.headline.sentence}",
        MARKDOWN_MARK,
        *(f"> **Caution:** {code(caution)}" for caution in content.cautions),
        *_holdout(content),
        *_analyses(content),
        f"Campaign {content.campaign.number}: {content.kept_text} · {spent_text(content.timeline.spent)}",
        *_rounds(content),
        *_change(content),
        *_checks(content),
    ]
    if content.left_out:
        blocks.append(f"Left out: {' '.join(content.left_out)}")
    return "\n\n".join(blocks) + "\n"


def code(text: str) -> str:
    """One line that shows as it is, in a table too. GitHub links no name or address in it."""
    line = " ".join(visible(text[:300]).replace("|", "¦").split())
    fence = _fence(line, 1)
    return f"{fence} {line} {fence}" if "`" in line or not line else f"`{line}`"


def _fence(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def _holdout(content: ReportContent) -> Iterator[str]:
    if not ((report := content.holdout) and content.verification.intact):
        return
    rows = [
        f"| {code(name)} | {lift.tasks:,} | {lift.baseline:.2f} | {lift.candidate:.2f} | "
        f"**{lift.lift:+.2f}** | {lift.interval[0]:+.2f} to {lift.interval[1]:+.2f} | {lift.finding} |"
        for name, lift in report.suites.items()
    ]
    head = "| Suite | Tasks | H0 | Candidate | Lift | 95% interval | Finding |"
    yield "\n".join([head, "|:--|--:|--:|--:|--:|:--|:--|", *rows])
    if means := arms_text(report.arms):
        yield code(means)
    yield from map(code, values_texts(report.values))
    yield f"Selected: {content.name_of(report.selected)}, `{short(report.selected)}`."


def _analyses(content: ReportContent) -> Iterator[str]:
    if content.holdout and (declared := described(content.campaign, content.plan)):
        yield f"The same attempt also measured: {', '.join(declared)}. See `rsis show holdout_consumed`."


def _rounds(content: ReportContent) -> Iterator[str]:
    chosen = content.timeline.notable_rounds(MOST_ROUNDS)
    if more := len(content.timeline.rounds) - len(chosen):
        content.left_out.append(f"{count(more, 'earlier round')}.")
    rows = []
    for one in sorted(chosen, key=lambda one: one.number):
        before, after = selection_scores(one.deciding)
        scores = "" if before is None or after is None else f"{before:.2f} → {after:.2f}"
        why = reason_text(one.reason[:100], (before, after)) if one.reason != "better" else ""
        why = re.sub(r"[^\w ,]", "", why)
        verdict = joined("**keep**" if one.result == "keep" else one.result, why)
        rows.append(f"| {one.number} | {code(content.subject_of(one.candidate))} | {verdict} | {scores} |")
    if rows:
        yield "<details><summary>The search</summary>"
        yield "Selection scores chose the winner, so they flatter it. They are not results."
        yield "\n".join(["| Round | Edit | Verdict | Selection score |", "|--:|:--|:--|:--|", *rows])
        yield "</details>"


def _change(content: ReportContent) -> Iterator[str]:
    campaign = content.campaign
    diffs, more = changed_files(content.history.store, campaign.baseline, campaign.selected, MOST_FILES)
    if more:
        content.left_out.append(f"The diffs of {count(more, 'changed file')}.")
    if diffs:
        patch = shortened(visible(patch_of(diffs)), PATCH_CHARACTERS).removesuffix("\n")
        yield f"<details><summary>From H0 to {content.name_of(campaign.selected)}</summary>"
        yield f"{_fence(patch, 3)}diff\n{patch}\n{_fence(patch, 3)}"
        yield "</details>"


def _checks(content: ReportContent) -> Iterator[str]:
    found = content.verification
    lines = [
        f"`rsis verify` {'passed' if found.ok else '**failed**'} at head `{found.head}`.",
        *(code(problem.message) for problem in found.problems[:5]),
        *(code(note) for note in found.notes[:5]),
        # A sentence that the usual sandboxes give has nothing in it to escape.
        *(
            text if re.fullmatch(r"([a-z\d]+([,:]? |,|\.$))+", text) else code(text)
            for text in content.isolations
        ),
    ]
    yield "\n".join(f"- {line}" for line in lines)
