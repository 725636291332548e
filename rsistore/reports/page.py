"""The report as one HTML page. It has no script, and asks for nothing beyond itself."""

from rsistore.reports import details
from rsistore.reports.dossier import Dossier
from rsistore.reports.rendering import render
from rsistore.reports.sections import SECTIONS
from rsistore.version import __version__


def html_report(dossier: Dossier) -> str:
    shown = details.Details(dossier)
    sections = [
        (section, render(f"sections/{section.name}.html", d=dossier, **values))
        for section in SECTIONS
        if (values := section.values(dossier, shown)) is not None
    ]
    return str(render("page.html", d=dossier, sections=sections, limits=details, version=__version__))
