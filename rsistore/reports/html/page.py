"""The report as one HTML page. It has no script, and asks for nothing beyond itself."""

from rsistore.reports.content import ReportContent
from rsistore.reports.html import details
from rsistore.reports.html.rendering import render
from rsistore.reports.html.sections import SECTIONS
from rsistore.version import __version__


def html_report(content: ReportContent) -> str:
    shown = details.Details(content)
    sections = [
        (section, render(f"sections/{section.name}.html", d=content, **values))
        for section in SECTIONS
        if (values := section.values(content, shown)) is not None
    ]
    return str(render("page.html", d=content, sections=sections, limits=details, version=__version__))
