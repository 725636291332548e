"""Writes the JSON Schemas in this folder from the types, and the manual's table of commands from their help.

Run `make schemas`.
"""

import inspect
import json
from pathlib import Path

import click
import msgspec

from rsis.app import shared_options
from rsis.main import SECTIONS, rsis
from rsistore.config.extensions import PROPOSERS, READERS, SANDBOXES, VERIFIERS
from rsistore.config.keys import Config
from rsistore.gates.registry import DEFAULT_POLICY, policies
from rsistore.records.catalog import RECORD_TYPES
from rsistore.records.plans import Task
from rsistore.records.trajectories import Trajectory

ROOT = Path(__file__).parents[1]
MANUAL = "docs/reference/commands.md"
MARK = "<!-- `make schemas` writes the rest of this page from the commands' help. -->\n"


class Error(msgspec.Struct):
    """`kind` is for programs; `message` and `hint` are for people."""

    kind: str
    message: str
    hint: str


class Failure(msgspec.Struct):
    """What any command prints when it fails. If it had a partial result, those keys stand beside `error`."""

    error: Error


def commands_of(section):
    """Each command by the words that are typed, with a group's commands in place of the group."""
    for name in SECTIONS[section]:
        command = rsis.get_command(click.Context(rsis), name)
        if isinstance(command, click.Group):
            yield from ((f"{name} {inner}", found) for inner, found in command.commands.items())
        elif command:
            yield name, command


def config_schema():
    """For rsis.toml in its plain spelling. The reader also takes other cases, and numbers in quotes."""
    (root, *tables), parts = msgspec.json.schema_components([Config, *policies().values()])
    for name, policy in zip(policies(), tables, strict=True):
        table = parts[policy["$ref"].rpartition("/")[2]]
        table["properties"]["policy"] = {"const": name}
        table["required"] += ["policy"] * (name != DEFAULT_POLICY)
    parts["Config"]["properties"]["gate"] = {"anyOf": tables}
    del (
        parts["Use"],
        parts["VerifierConfig"]["properties"]["_settings"],
        parts["VerifierConfig"]["properties"]["use"],
    )
    with_settings = {"type": "object", "properties": {"use": {"type": "string"}}, "required": ["use"]}
    for table, key, point, *others in [
        ("HarnessConfig", "sandbox", SANDBOXES),
        ("ProposerConfig", "kind", PROPOSERS),
        ("SuiteConfig", "reader", READERS),
        ("SuiteConfig", "verifier", VERIFIERS, {"$ref": "#/$defs/VerifierConfig"}),
    ]:
        names = [{"enum": sorted(point.built_in)}, {"type": "string"}]
        parts[table]["properties"][key] = {"anyOf": [*names, with_settings, *others]}
    return with_numbers(root | {"$defs": parts})


def with_numbers(schema):
    """Records hold a decimal as text, but TOML has it as a number."""
    if isinstance(schema, list):
        return list(map(with_numbers, schema))
    if not isinstance(schema, dict):
        return schema
    if schema.get("format") == "decimal":
        return {"type": "number"} | ({"default": float(schema["default"])} if "default" in schema else {})
    return {key: with_numbers(value) for key, value in schema.items()}


def schemas():
    types = {f"records/{kind.label}": record for kind, record in RECORD_TYPES.items()}
    types |= {"records/task": Task, "records/trajectory": Trajectory, "commands/error": Failure}
    for section in SECTIONS:
        types |= {f"commands/{name.replace(' ', '-')}": found.result for name, found in commands_of(section)}
    made = {name: msgspec.json.schema(its) for name, its in types.items()} | {"rsis.toml": config_schema()}
    draft = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return {name: draft | msgspec.to_builtins(schema) for name, schema in made.items()}


def manual_of(name, command):
    context, shared = click.Context(command), {option.name for option in shared_options()}
    own = [
        option for option in command.params if isinstance(option, click.Option) and option.name not in shared
    ]
    options = " ".join(f"`{max(option.opts, key=len)}`" for option in own if not option.hidden)
    usage = " ".join([name, *command.collect_usage_pieces(context)[1:]]).strip().replace("|", "\\|")
    summary = inspect.cleandoc(command.help).partition("\n")[0]
    return f"| `{usage}` | {summary} | {options} |"


def manual():
    parts = [(ROOT / MANUAL).read_text("utf-8").partition(MARK)[0] + MARK.strip()]
    for section in SECTIONS:
        rows = [manual_of(*named) for named in commands_of(section)]
        parts += [f"## {section}", "\n".join(["| `rsis` | Does | Options |", "|---|---|---|", *rows])]
    return "\n\n".join(parts) + "\n"


def files():
    """The text of each generated file, by its path in the checkout."""
    texts = {name: json.dumps(schema, indent=1, ensure_ascii=False) for name, schema in schemas().items()}
    return {f"schemas/{name}.json": text + "\n" for name, text in texts.items()} | {MANUAL: manual()}


if __name__ == "__main__":
    made = files()
    for stale in (ROOT / "schemas").rglob("*.json"):
        stale.unlink()
    for name, text in made.items():
        (ROOT / name).parent.mkdir(exist_ok=True)
        (ROOT / name).write_text(text, "utf-8")
