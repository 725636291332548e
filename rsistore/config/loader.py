"""Finding and reading rsis.toml."""

import os
import re
import tomllib
from pathlib import Path
from typing import Any

from rsistore.config.conversion import convert_table
from rsistore.config.keys import CONFIG_FILE, Config
from rsistore.config.text import quoted, read_text
from rsistore.errors import BadInput
from rsistore.limits import CONFIG_BYTES

__all__ = ["config_from", "convert_table", "find_root", "load_config"]

# What a line that does not parse may hold, and what to do about it. The first match is given.
_SLIPS = (
    ("[“”„‘’]", "the line has curly quotes, which word processors put in; retype them as straight quotes"),
    ("[\xa0\u200b\u202f\u3000\ufeff]", "the line has a non-breaking or invisible space; retype its spaces"),
    (
        r"^\s*\[[^]]*[^]A-Za-z0-9_.-]",
        'put a name with spaces or accents in quotes, as in [suites."my tasks"]',
    ),
    (r"=\s*(True|False|TRUE|FALSE)\b", "write true and false in lower case"),
    (r'"[^"]*\\', "a backslash is special between double quotes; use single quotes, or / in a path"),
    (r"=\s*\d+,\d", "write a number with a decimal point and no commas, as in 0.5 or 1000"),
    (r"=\s*\.\d", "write a zero before the decimal point, as in 0.5"),
    (r"^\s*[\w-]+\s*:", "write `key = value`, with an equals sign"),
    (r"=\s*(?!true|false)[A-Za-z./]", 'put text in quotes, as in key = "text"'),
)


def find_root(start: Path) -> Path:
    """The nearest folder at or above `start` that holds an rsis.toml."""
    start = Path(os.path.realpath(start))
    for folder in (start, *start.parents):
        if os.path.isfile(folder / CONFIG_FILE):
            return folder
    message = f"there is no {CONFIG_FILE} in {start} or any folder above it"
    if os.path.isdir(start / ".rsis"):
        hint = "put the author's there, or write an experiment from the store with `rsis init DIR --from .`"
        raise BadInput("no_experiment", f"{start} has a store, but no {CONFIG_FILE}", hint)
    raise BadInput("no_experiment", message, "run `rsis init` to make one, or name its folder with `-C DIR`")


def load_config(root: Path) -> Config:
    text = re.sub(r"\r\n?", "\n", read_text(root / CONFIG_FILE, CONFIG_BYTES))
    try:
        data = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise _syntax_error(text, error) from error
    return config_from(data)


def config_from(data: dict[str, Any], source: str = CONFIG_FILE) -> Config:
    config = convert_table(data, Config, "", source)
    for key in ("editable", "exclude", "setup_inputs", "agent_files"):
        for pattern in getattr(config.harness, key):
            if not _is_pattern(pattern):
                message = f"{source}: {quoted(pattern)} in `harness.{key}` is not a valid pattern"
                hint = "write it as in .gitignore; a plain [, ! or \\ takes a backslash before it"
                raise BadInput("config", message, hint)
    return config


def _is_pattern(pattern: str) -> bool:
    if re.fullmatch(r"[\w*?./-]*", pattern):  # most are, and pathspec is slow to import
        return True
    from pathspec import GitIgnoreSpec

    try:
        GitIgnoreSpec.from_lines([pattern])
    except (ValueError, re.error):
        return False
    return True


def _syntax_error(text: str, error: Exception) -> BadInput:
    hint = 'a line is a [table], a key = "value" or a # comment; close every quote and bracket'
    # Before Python 3.14, tomllib gives the position only in its message.
    found = re.fullmatch(r"(.*) \(at (?:line (\d+), column \d+|end of document)\)", str(error), re.DOTALL)
    if not found:
        return BadInput("config", f"{CONFIG_FILE} has a value that is too long or too deep to read", hint)
    lines = text.split("\n")
    number = int(found[2]) if found[2] else text.rstrip().count("\n") + 1
    cause = found[1][0].lower() + found[1][1:]
    if re.match("cannot (overwrite|declare|redefine|mutate)|duplicate", cause):
        cause, hint = "this key or table is given twice", "keep one of the two"
    else:
        hint = next((advice for slip, advice in _SLIPS if re.search(slip, lines[number - 1][:1000])), hint)
    return BadInput("config", f"{CONFIG_FILE}, line {number}: {cause}", hint)
