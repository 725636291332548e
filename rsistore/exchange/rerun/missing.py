"""What a reader has to supply or allow."""

from typing import Literal

from msgspec import Struct

MissingKind = Literal[
    "tasks",
    "holdout",
    "files",
    "plugin",
    "image",
    "agent",
    "key",
    "function",
    "setting",
]


class Missing(Struct, frozen=True):
    """`names` are all the tasks, files, variables or paths that `message` counts or shortens."""

    kind: MissingKind
    message: str
    hint: str
    names: list[str] = []
