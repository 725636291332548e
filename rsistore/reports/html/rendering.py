"""The templates. Whatever they print is escaped, and its control characters are spelled out."""

from functools import cache

import jinja2
from markupsafe import Markup

from rsistore.queries.texts import shortened, visible
from rsistore.queries.wording import (
    count,
    dollars,
    duration,
    figures_text,
    means_text,
    moment,
    reason_text,
    value_text,
)
from rsistore.records.base import short
from rsistore.reports.content import spent_text
from rsistore.reports.text import verdicts
from rsistore.reports.text.captions import signed
from rsistore.reports.text.means import arms_text
from rsistore.reports.text.task_scores import pair_scores_text, task_scores_text


def render(template: str, /, **values: object) -> Markup:
    return Markup(_environment().get_template(template).render(values))


class SizeLimit:
    """The bytes that one kind of detail may take up in the page."""

    def __init__(self, size: int) -> None:
        self._left = size

    @property
    def full(self) -> bool:
        return self._left <= 0

    def fit(self, html: Markup) -> Markup | None:
        """None once the room has run out."""
        self._left -= len(html.encode())
        return html if self._left >= 0 else None


def _unbroken(figures: str) -> Markup:
    """A line of figures wraps only at its dots, and never between a number and its unit."""
    parts = (Markup('<span class="part">{}</span>').format(visible(part)) for part in figures.split(" · "))
    return Markup("\N{NO-BREAK SPACE}· ").join(parts)


@cache
def _environment() -> jinja2.Environment:
    viewers = jinja2.PrefixLoader({"viewer": jinja2.PackageLoader("rsistore.reports", "viewer/templates")})
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader([jinja2.PackageLoader("rsistore.reports.html"), viewers]),
        autoescape=True,
        finalize=lambda value: visible(value) if type(value) is str else value,
        undefined=jinja2.StrictUndefined,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters.update(
        short=short,
        shortened=shortened,
        counted=count,
        dollars=dollars,
        duration=duration,
        reason=reason_text,
        figures=figures_text,
        scores=means_text,
        spent=spent_text,
        score="{:.2f}".format,
        value=value_text,
        task_scores=task_scores_text,
        pair_scores=pair_scores_text,
        unbroken=_unbroken,
        signed=signed,
        percent="{:.0%}".format,
        instant=lambda time_ms: moment(time_ms).isoformat(),
        grouped="{:,}".format,
        day=lambda time_ms: f"{moment(time_ms):%Y-%m-%d}",
    )
    environment.globals.update(verdicts=verdicts, arms_text=arms_text)
    return environment
