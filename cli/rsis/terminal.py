"""Results go to standard output; warnings and progress go to standard error."""

import json
import os
import sys
import time
from collections.abc import Iterable
from typing import TYPE_CHECKING, TextIO

import msgspec

from rsis.text import Line, draw, escaped, warnings
from rsistore.experiment.handle import Observer, Progress
from rsistore.queries.wording import dollars, joined

if TYPE_CHECKING:
    import rich.progress

_LOG_SECONDS = 60


def print_lines(lines: Iterable[Line], stream: TextIO | None = None) -> None:
    stream = stream or sys.stdout
    colour = _has_colour(stream)
    stream.writelines(draw(line, colour=colour) + "\n" for line in lines)
    stream.flush()


def page_lines(lines: Iterable[Line]) -> None:
    if not (sys.stdout.isatty() and sys.stdin.isatty()):
        return print_lines(lines)
    import click

    os.environ.setdefault("LESS", "FRX")  # as Git does: a short result stays on the screen
    colour = _has_colour(sys.stdout)
    return click.echo_via_pager((draw(line, colour=colour) + "\n" for line in lines), color=colour)


def print_json(document: object) -> None:
    # All that is not ASCII is escaped, so this too is safe on a terminal.
    print(json.dumps(msgspec.to_builtins(document), indent=2), flush=True)


def _has_colour(stream: TextIO) -> bool:
    return stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


class Terminal(Observer):
    """Shows warnings, and a progress bar. In a log, progress is a line now and then."""

    def __init__(self) -> None:
        self._bar: rich.progress.Progress | None = None
        self._logged_at = time.monotonic()

    def warn(self, message: str) -> None:
        print_lines(warnings([message]), sys.stderr)

    def activity(self, doing: str) -> None:
        self.show_bar(doing, 0, None, "")

    def progress(self, progress: Progress | None) -> None:
        if progress is None:
            return self.close()
        spent = dollars(progress.usd) if progress.usd is not None else None
        note = joined(f"{progress.done:,} of at most {progress.most:,} trials", spent)
        return self.show_bar(progress.stage, progress.done, progress.most, note)

    def close(self) -> None:
        if self._bar:
            self._bar.stop()
            self._bar = None

    def show_bar(self, doing: str, done: int, total: int | None, note: str) -> None:
        if not sys.stderr.isatty():
            if time.monotonic() - self._logged_at >= _LOG_SECONDS:
                self._logged_at = time.monotonic()
                print_lines([joined(doing, note)], sys.stderr)
            return
        if self._bar and (self._bar.tasks[0].total is None) != (total is None):
            self.close()
        if not self._bar:
            from rich import console, progress

            self._bar = progress.Progress(
                progress.TextColumn("{task.description}", markup=False),
                progress.BarColumn(24),
                progress.TextColumn("{task.fields[note]}", markup=False),
                progress.TimeElapsedColumn(),
                console=console.Console(stderr=True),
                transient=True,
                redirect_stdout=False,
            )
            self._bar.add_task("", total=total, note="")
            self._bar.start()
        self._bar.update(
            self._bar.task_ids[0], description=escaped(doing), completed=done, total=total, note=note
        )
