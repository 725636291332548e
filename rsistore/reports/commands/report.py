"""`rsis report`: check the store, and write a campaign's report in the form that the file's name asks for."""

from collections.abc import Callable, Collection
from pathlib import Path

from msgspec import Struct

from rsistore.audit.verify import verify
from rsistore.errors import BadInput
from rsistore.exchange.exporters.sheets import replacing
from rsistore.experiment.handle import Experiment
from rsistore.queries.timeline import timeline_of
from rsistore.reports.content import ReportContent


class Reported(Struct, frozen=True):
    """`finding` is gain, inconclusive, loss, pending or damaged. `verified` is `ok` of `rsis verify`."""

    file: str
    bytes: int
    campaign: int
    finding: str
    answer: str
    verified: bool
    cautions: list[str]
    left_out: list[str]


def write_report(
    experiment: Experiment,
    path: Path,
    trusted_keys: Collection[str],
    *,
    campaign: int | None = None,
    title: str | None = None,
) -> Reported:
    form = _form_of(path)
    with experiment.reading() as history:
        timeline = timeline_of(history, campaign)
        found = verify(experiment.folder, experiment.home, trusted_keys)
        name = experiment.folder.stem if experiment.folder.is_file() else experiment.root.name
        content = ReportContent(title or name, history, timeline, found)
        text, (finding, answer), cautions = form(content), content.headline, content.cautions
    with replacing(path) as out:
        out.write(text)
    size = len(text.encode())
    return Reported(str(path), size, timeline.number, finding, answer, found.ok, cautions, content.left_out)


def _form_of(path: Path) -> Callable[[ReportContent], str]:
    if path.suffix.lower() in (".md", ".markdown"):
        from rsistore.reports.markdown import markdown_report

        return markdown_report
    if path.suffix.lower() in (".html", ".htm"):
        from rsistore.reports.html.page import html_report

        return html_report
    hint = "end it in .html for the page, which a browser prints to PDF, or in .md for a summary"
    raise BadInput("usage", f"{path} does not name a form of report", hint)
