"""The schemas and the manual of commands are current, and true of what the command really writes."""

import re
import runpy
import tomllib
from pathlib import Path

import msgspec
import pytest
from jsonschema import Draft202012Validator, ValidationError

from rsistore import limits
from rsistore.config.keys import Config
from rsistore.records.base import Kind
from support.forgery import records_of

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def generator():
    return runpy.run_path(ROOT / "schemas" / "generate.py")


@pytest.fixture(scope="module")
def validators(generator):
    return {name: Draft202012Validator(schema) for name, schema in generator["schemas"]().items()}


def test_the_files_are_current(generator):
    paths = [*(ROOT / "schemas").rglob("*.json"), ROOT / generator["MANUAL"]]
    found = {path.relative_to(ROOT).as_posix(): path.read_text("utf-8") for path in paths}
    assert sorted({name for name, _ in found.items() ^ generator["files"]().items()}) == [], (
        "run `make schemas`"
    )


def test_each_command_of_the_main_job_prints_what_its_schema_says(started, validators):
    commands = "commit,plan,run,amend,judge,attach harness,freeze,holdout --once,verify,status,log,show H1"
    for command in [*commands.split(","), "diff H0", "cat H0:knows", "restore H0", "completion fish"]:
        validators[f"commands/{command.split()[0]}"].validate(started.json(*command.split()))
    validators["commands/error"].validate(started.json("judge", code=3))


def test_each_stored_record_fits_its_schema(finished, validators):
    for kind in (Kind.TREE, Kind.COMMIT, Kind.PLAN, Kind.QUESTION, Kind.RECEIPT, Kind.DECISION, Kind.ENTRY):
        records = list(records_of(finished, kind).values())
        assert records
        for record in records[-12:]:
            validators[f"records/{kind.label}"].validate(record)


def test_the_schema_of_rsis_toml_takes_each_template_and_no_misspelt_key(validators):
    configs = [tomllib.loads(path.read_text("utf-8")) for path in (ROOT / "cli").rglob("rsis.toml")]
    for config in [*configs, configs[0] | {"gate": {"policy": "explore", "alpha": 0.1}}]:
        validators["rsis.toml"].validate(config)
    with pytest.raises(ValidationError):
        validators["rsis.toml"].validate(configs[0] | {"gate": {"alfa": 0.1}})


def test_the_page_on_configuration_names_every_key_and_limit():
    page = (ROOT / "docs/reference/configuration.md").read_text("utf-8")
    tables = msgspec.json.schema(Config)["$defs"].values()
    named = set(re.findall(r"\w+", " ".join(re.findall(r"`([^`\n]+)`", page))))
    assert {key for table in tables for key in table["properties"]} - named == {"_settings"}
    for name in ("CONFIG", "TASK_FILE", "ROW", "TREE", "OUTPUT", "OUTPUT_FOLDER", "KEPT_LOG"):
        assert limits.size_text(getattr(limits, f"{name}_BYTES")) in page
    for most in (limits.SUITE_TASKS, limits.TREE_FILES, limits.ATTACHED_FILES, limits.OUTPUT_FOLDER_FILES):
        assert f"{most:,}" in page
