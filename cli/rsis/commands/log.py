from collections.abc import Iterator

import click
import msgspec

from rsis.app import App, define
from rsis.completing import complete_rev
from rsis.text import Line, Piece, Styled, dim, excerpt, named
from rsis.views.verdicts import verdict_word
from rsistore.errors import BadInput
from rsistore.queries.wording import count, joined
from rsistore.records.events import AnyEvent, Recorded
from rsistore.reports.commands.log import Log, LoggedCommit, ledger_log, log
from rsistore.reports.html.lineage import places


@define(Log, "rsis log -n 20", "rsis log --graph", "rsis log last_kept", "rsis log --ledger")
@click.argument("rev", required=False, shell_complete=complete_rev)
@click.option(
    "-n", "--max-count", "most", type=click.IntRange(0, 2**53), metavar="N", help="Show only the newest N."
)
@click.option("--graph", is_flag=True, help="Draw which commit came from which.")
@click.option("--ledger", is_flag=True, help="List the signed entries in place of the commits.")
@click.option(
    "--oneline", is_flag=True, hidden=True, expose_value=False
)  # Git's habit; it is the default here
def command(app: App, rev: str | None, most: int | None, graph: bool, ledger: bool) -> None:
    """List the commits with their verdicts, newest first.

    With REV, only that commit and its ancestors.
    """
    if ledger and (graph or rev):
        raise BadInput("usage", "--ledger takes neither --graph nor a REV", "the ledger is one straight line")
    with app.history() as history:
        listed = ledger_log(history, most) if ledger else log(history, rev, most)
    app.show(listed, graph_view if graph else view, paged=True)


def graph_view(listed: Log) -> Iterator[Line]:
    commits = {commit.commit: commit for commit in listed.commits}
    trunk = next((commit.commit for commit in listed.commits if "last_kept" in commit.refs), None)
    rows = list(places({name: next(iter(commit.parents), None) for name, commit in commits.items()}, trunk))
    lanes = max((row.lane for row in rows), default=0)
    width = max((len(commit.verdict or "") for commit in listed.commits), default=0)
    for row in rows:
        commit = commits[row.commit]
        rails = "│ " * (row.lane - row.forks) + "├─" * row.forks
        mark = "●" if commit.verdict == "keep" or "H0" in commit.refs else "○"
        yield [dim(rails), mark, " " * (2 * (lanes - row.lane) + 1), *commit_line(commit, width)]
        if row.cut:
            yield [dim("┊")]
        elif not commit.parents and row is not rows[-1]:
            yield ""


def view(listed: Log) -> Iterator[Line]:
    width = max((len(commit.verdict or "") for commit in listed.commits), default=0)
    yield from (commit_line(commit, width) for commit in listed.commits)
    for entry in listed.entries:
        kind, when = entry.event.__struct_config__.tag, f"{entry.time.astimezone():%Y-%m-%d %H:%M:%S}"
        yield [
            named(entry.entry),
            dim(f" {entry.seq:>4} {when} "),
            f"{kind:<15} {_particulars(entry.event)}".rstrip(),
        ]


def commit_line(commit: LoggedCommit, width: int) -> list[Piece]:
    verdict = commit.verdict or ""
    return [
        named(commit.commit),
        dim(f" {commit.time.astimezone():%Y-%m-%d %H:%M} "),
        verdict_word(verdict),
        " " * (width - len(verdict) + 1),
        excerpt(commit.message.partition("\n")[0], 100),
        Styled(" (accepted, with no test)" if commit.reason == "accepted" else "", "yellow"),
        Styled(f" ({', '.join(commit.refs)})" if commit.refs else "", "cyan"),
    ]


def _particulars(event: AnyEvent) -> str:
    if isinstance(event, Recorded):
        return joined(
            count(len(event.receipts), "receipt"), "adopted after a crash" if event.adopted else None
        )
    values = msgspec.structs.asdict(event)
    moved = values.get("sign_off")
    return joined(
        *(
            f"{name} {named(value).text if len(value) == 64 else value}"
            for name, value in values.items()
            if isinstance(value, str)
        ),
        moved and f"{moved.ref} {named(moved.old).text} → {named(moved.new).text}",
    )
