import base64
import sys
from collections.abc import Iterator

import click
from msgspec import Struct

from rsis.app import App, define
from rsis.completing import complete_rev
from rsis.terminal import print_json, print_lines
from rsis.text import lines_of
from rsistore import limits
from rsistore.errors import BadInput
from rsistore.reports.commands.show import content

_SHOWN_BYTES = 32 * limits.MIB


class CatResult(Struct, frozen=True):
    """It has `text` if the bytes are UTF-8, and otherwise `base64`."""

    id: str
    size: int
    text: str | None = None
    base64: str | None = None


@define(CatResult, "rsis cat H0:prompt.md", "rsis cat selected:agent.py > agent.py", "rsis cat HEAD")
@click.argument("name", metavar="REV[:PATH]", shell_complete=complete_rev)
def command(app: App, name: str) -> None:
    """Print a stored file or object.

    PATH is a file of a commit, one attached to it, or one that a trial left. A pipe or a file gets the exact
    bytes; on a terminal, control characters are escaped.
    """
    with app.history() as history:
        object_id, chunks = content(history, name)
        if app.json:
            print_json(_described(object_id, _whole(chunks)))
        elif sys.stdout.isatty():
            print_lines(lines_of(_whole(chunks).decode(errors="backslashreplace")))
        else:
            sys.stdout.buffer.writelines(chunks)
            sys.stdout.flush()


def _whole(chunks: Iterator[bytes]) -> bytes:
    data = bytearray()
    for chunk in chunks:
        data += chunk
        if len(data) > _SHOWN_BYTES:
            message = (
                f"it is larger than {limits.size_text(_SHOWN_BYTES)}, too much for a terminal or for JSON"
            )
            raise BadInput("too_large", message, "send it to a file, without --json")
    return bytes(data)


def _described(object_id: str, data: bytes) -> CatResult:
    try:
        return CatResult(object_id, len(data), text=data.decode())
    except UnicodeDecodeError:
        return CatResult(object_id, len(data), base64=base64.b64encode(data).decode())
