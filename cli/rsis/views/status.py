"""Where an experiment stands."""

from collections.abc import Iterator

from rsis.text import Line, bold, fields, named, next_step, warnings
from rsis.views.costs import limits_text, spending_text
from rsistore.experiment.results import Status
from rsistore.queries.wording import count, joined, paths_text

_PHASES = {
    "searching": "searching",
    "frozen": "frozen, with the holdout sealed",
    "holdout": "the holdout is open and unfinished",
    "finished": "finished",
}


def view(now: Status) -> Iterator[Line]:
    if now.plan:
        heading = joined(
            f"campaign {now.campaign}", _PHASES[now.phase], count(now.rounds, "round") if now.rounds else None
        )
        yield [bold(heading), " · plan ", named(now.plan)]
    else:
        yield [bold("no campaign has started")]
    refs = {
        "HEAD": now.head,
        "H0": now.baseline,
        "last_kept": now.refs.last_kept,
        "frozen_candidate": now.refs.frozen_candidate,
        "holdout_consumed": now.refs.holdout_consumed,
        "selected": now.selected if now.phase == "finished" else None,
    }
    yield from fields(
        *((name, [named(ref)]) for name, ref in refs.items() if ref),
        ("spent", spending_text(now.spent)),
        ("left", limits_text(now.left)),
        ("uncommitted", paths_text(now.changed)),
    )
    yield from warnings(now.warnings)
    yield next_step(now.next)
