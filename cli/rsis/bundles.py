"""`rsis log FILE` means `rsis log -C FILE`, and so for every command that only reads."""

import os
import re

import click

from rsistore.store.frames import MAGIC

SUFFIX = ".bundle"

READERS = {"log", "show", "diff", "cat", "restore", "report", "ui", "export", "status", "campaigns"}


def with_bundle_option(command: click.Command, ctx: click.Context, args: list[str]) -> list[str]:
    if ctx.info_name not in READERS:
        return args
    options = [param for param in command.get_params(ctx) if isinstance(param, click.Option)]
    take_values = {name for option in options if not option.is_flag for name in option.opts}
    for place, argument in enumerate(args):
        if (not place or args[place - 1] not in take_values) and _is_bundle(argument):
            return ["-C", argument, *args[:place], *args[place + 1 :]]
    return args


def _is_bundle(argument: str) -> bool:
    """By its name too, so that a damaged or mistyped bundle is not called an unknown revision."""
    if re.fullmatch(rf"[^-:][^:]*\{SUFFIX}", argument):
        return True
    if not os.path.isfile(argument):
        return False
    with open(argument, "rb") as file:
        return file.read(len(MAGIC)) == MAGIC
