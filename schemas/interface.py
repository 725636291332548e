"""All that programs may rely on, one line each: the Python API, flags, keys and their values, and columns.

`make schemas` adds what is new to interface.txt. It never removes a line, and neither may you: a test
fails if a line there no longer holds.
"""

import inspect
from pathlib import Path
from typing import get_args

import click
from generate import commands_of, schemas

import rsistore
from rsis.main import SECTIONS
from rsistore import plugins
from rsistore.exchange.exporters.tables import TABLES
from rsistore.gates.base import OutcomeKind

PROMISED = Path(__file__).with_name("interface.txt")
# A plugin is handed these, so their attributes are promised and the way to make one is not.
MADE_BY_RSISTORE = tuple(
    f"python plugins.{name}.__init__" for name in ("Command", "ProposerView", "SandboxContext")
)


def promised():
    return set(PROMISED.read_text("utf-8").splitlines())


def offered():
    lines = {line for name in rsistore.__all__ for line in python_lines(name, getattr(rsistore, name))}
    lines |= {
        line for name in plugins.__all__ for line in python_lines(f"plugins.{name}", getattr(plugins, name))
    }
    lines = {line for line in lines if not line.startswith(MADE_BY_RSISTORE)}
    for section in SECTIONS:
        lines |= {line for name, command in commands_of(section) for line in command_lines(name, command)}
    for name, schema in schemas().items():
        if not name.startswith("records/"):
            lines |= {f"keys {name.removeprefix('commands/')}: {key}" for key in keys_of(schema, schema)}
    for table, (row, _) in TABLES.items():
        lines |= {f"columns {table}: {column}" for column in row.__struct_fields__}
    return lines | {f"values outcome: {outcome}" for outcome in get_args(OutcomeKind)}


def python_lines(name, value):
    yield f"python {name}"
    if inspect.isclass(value):
        for base in value.__mro__:
            if base.__module__.startswith("rsistore"):
                members = {*vars(base), *inspect.get_annotations(base)}
                for member in (m for m in members if not m.startswith("_") or m == "__init__"):
                    yield from python_lines(f"{name}.{member}", getattr(value, member, None))
    elif inspect.isfunction(value) or inspect.ismethod(value):
        parameters = [p for p in inspect.signature(value).parameters.values() if p.name != "self"]
        if any(parameter.name.startswith("_") for parameter in parameters):  # only rsistore makes these
            return
        for position, parameter in enumerate(parameters):
            yield f"python {name}({parameter.name})"
            if parameter.kind is not parameter.KEYWORD_ONLY:
                yield f"python {name}({parameter.name}) is argument {position}"
        # A new argument must have a default, so this line must stay as it is.
        yield f"python {name} needs ({', '.join(p.name for p in parameters if p.default is p.empty)})"


def command_lines(name, command):
    yield f"rsis {name}"
    arguments = [parameter for parameter in command.params if isinstance(parameter, click.Argument)]
    for parameter in command.params:
        flags = [*parameter.opts, *parameter.secondary_opts]
        for flag in [f"argument {arguments.index(parameter)}"] if parameter in arguments else flags:
            yield f"rsis {name} {flag}"
            yield from (f"rsis {name} {flag}={choice}" for choice in getattr(parameter.type, "choices", ()))


def keys_of(part, schema, path="", above=()):
    """The dotted paths to every key, with * for any name or position, and the values of each enumeration."""
    if name := part.get("$ref", "").rpartition("/")[2]:
        if name not in above:
            yield from keys_of(schema["$defs"][name], schema, path, (*above, name))
        return
    yield from (f"{path.removesuffix('.')}={value}" for value in part.get("enum", ()))
    for key, inner in part.get("properties", {}).items():
        yield path + key
        yield from keys_of(inner, schema, f"{path}{key}.", above)
    for inner in part.get("anyOf", ()):
        yield from keys_of(inner, schema, path, above)
    for inner in (part.get("items"), part.get("additionalProperties")):
        if isinstance(inner, dict):
            yield from keys_of(inner, schema, f"{path}*.", above)


if __name__ == "__main__":
    PROMISED.touch()
    PROMISED.write_text("".join(f"{line}\n" for line in sorted(promised() | offered())), "utf-8")
