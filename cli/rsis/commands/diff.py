import click

from rsis.app import App, define
from rsis.completing import complete_rev
from rsis.views.diffs import patch_lines, stat_lines
from rsistore.reports.commands.diff import Changes, between, since


@define(Changes, "rsis diff", "rsis diff last_kept", "rsis diff H0 selected --stat")
@click.argument("before", default="HEAD", metavar="[REV", shell_complete=complete_rev)
@click.argument("after", required=False, metavar="[REV]]", shell_complete=complete_rev)
@click.option("--stat", is_flag=True, help="Only count the changed lines of each file.")
def command(app: App, before: str, after: str | None, stat: bool) -> None:
    """Show what changed between two commits, or since one.

    With one REV, or none for HEAD, the other side is the work folder. Control characters are shown escaped.
    """
    if ".." in before and not after:
        before, _, after = before.partition("..")
        before, after = before or "HEAD", after or "HEAD"
    with app.history() as history:
        changes = between(history, before, after) if after else since(app.experiment(), history, before)
    app.show(changes, lambda found: stat_lines(found.files) if stat else patch_lines(found.files), paged=True)
