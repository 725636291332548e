"""The entry point: finds the command, and turns every expected failure into a message and an exit code."""

import errno
import gc
import os
import sys
from contextlib import closing
from importlib import import_module
from typing import NoReturn

import click
import msgspec

from rsis.app import App, shared_options
from rsis.bundles import READERS
from rsis.terminal import print_json, print_lines
from rsis.text import Styled, dim
from rsistore.errors import BadInput, RsisError, Stopped
from rsistore.store.locks import has_posix, require_posix
from rsistore.version import __version__

SECTIONS = {
    "Try it": ["demo", "compare", "init", "mine", "doctor"],
    "The main job": [
        "commit",
        "plan",
        "start",
        "run",
        "eval",
        "regrade",
        "judge",
        "loop",
        "amend",
        "freeze",
        "holdout",
        "verify",
    ],
    "Look around": ["status", "ui", "log", "show", "diff", "cat", "restore", "label", "report", "campaigns"],
    "Bring in and share": ["attach", "import", "export", "bundle", "key", "approve", "clone", "push", "pull"],
    "Upkeep": ["gc", "redact", "repair", "completion"],
}

_ANY_SYSTEM = {"verify", *READERS} - {"ui"}
_READER_GONE = 141  # as if SIGPIPE had ended it
_LEFT_OUT = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO, errno.EMFILE, errno.ENOMEM)


class Commands(click.Group):
    """A command's module is imported only when it is used, which keeps the everyday ones quick."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [name for names in SECTIONS.values() for name in names]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if not any(cmd_name in names for names in SECTIONS.values()):
            return None
        command: click.Command = import_module(_module(cmd_name)).command
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] in self.list_commands(ctx) and args[0] not in _ANY_SYSTEM:
            require_posix(f"`rsis {args[0]}`")
        if not (ctx.resilient_parsing or args[0].startswith("-") or self.get_command(ctx, args[0])):
            from difflib import get_close_matches

            near = get_close_matches(args[0].lower(), self.list_commands(ctx), 1)
            hint = f"did you mean `rsis {near[0]}`?" if near else "see `rsis --help`"
            raise BadInput("usage", f"there is no command {args[0]!r}", hint)
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:  # the reader has gone, as after `| head`
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            sys.exit(_READER_GONE)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, listed in SECTIONS.items():
            if not (names := [name for name in listed if name in _ANY_SYSTEM or has_posix()]):
                continue
            commands = {name: command for name in names if (command := self.get_command(ctx, name))}
            with formatter.section(title):
                formatter.write_dl(
                    [(f"{name:10}", found.get_short_help_str(66)) for name, found in commands.items()]
                )


def _module(name: str) -> str:
    return f"rsis.commands.{'import_' if name == 'import' else name}"


@click.group(cls=Commands, params=shared_options(), context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="rsis")
def rsis() -> None:
    """Is the gain real? Keep each version of an agent's harness, judge it at a known error rate, open the
    holdout once, and let anyone recompute the result.

    New here? Run `rsis demo`.
    """


def main() -> NoReturn:
    arguments, app = sys.argv[1:], App()
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        with closing(app.terminal):
            code = rsis.main(arguments, "rsis", standalone_mode=False, obj=app)
    except click.exceptions.NoArgsIsHelpError as asked:
        print(asked.format_message())
        code = 0
    except (RsisError, click.ClickException, click.Abort, OSError) as error:
        code = _report(_explained(error), as_json=app.json or "--json" in arguments)
    gc.freeze()  # or Python searches every object once more on its way out
    sys.exit(code)


def _explained(error: Exception) -> RsisError:
    match error:
        case RsisError():
            return error
        case click.ClickException():
            context = getattr(error, "ctx", None)
            return BadInput(
                "usage", error.format_message(), f"see `{context.command_path if context else 'rsis'} --help`"
            )
        case OSError():
            cause = os.strerror(error.errno).lower() if error.errno else str(error)
            message = f"{error.filename}: {cause}" if error.filename else cause
            if error.errno in _LEFT_OUT:
                return Stopped("disk", message, "make room, and run the command again; finished work is kept")
            return BadInput("file", message, "check the path, and that you may read and write there")
    return Stopped("interrupted", "interrupted", "finished work is kept; run the command again")


def _report(error: RsisError, *, as_json: bool) -> int:
    if as_json:
        described = {"kind": error.kind, "message": error.message, "hint": error.hint}
        print_json({**msgspec.to_builtins(error.partial or {}), "error": described})
    print_lines([[Styled("error: ", "red"), error.message], [dim("hint: "), error.hint]], sys.stderr)
    return error.exit_code
