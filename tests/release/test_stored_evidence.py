"""What was stored with a release opens, whole, and verifies. Never write a released fixture again."""

import base64
import json
import shutil
from pathlib import Path

import pytest

from rsistore.ledger.keys import own_signer
from support.cli import Project

FORMAT_1 = Path(__file__).parents[2] / "fixtures" / "format-1"
FORMAT_2 = FORMAT_1.with_name("format-2")
EXPECTED = json.loads((FORMAT_1 / "expected.json").read_text("utf-8"))


@pytest.fixture
def stored(tmp_path):
    return Project(shutil.copytree(FORMAT_1 / "experiment", tmp_path / "experiment"), tmp_path / "home")


def assert_whole(project, name, *where, fixture=FORMAT_1):
    expected = json.loads((fixture / "expected.json").read_text("utf-8"))[name]
    verified = project.json(*where, "verify", "--signers", fixture / "allowed_signers")
    verified["counts"] = {key: verified["counts"][key] for key in expected["verify"]["counts"]}
    assert verified["ok"] and {key: verified[key] for key in expected["verify"]} == expected["verify"]
    assert expected["selected"].startswith(project.run(*where, "log", "-n", 1, "selected").stdout[:7])


def test_the_stored_experiment_verifies_and_reads_as_it_did(stored):
    assert_whole(stored, "experiment")
    assert stored.run("cat", "selected:prompt.md").stdout == "Count.\n"
    stored.run("report", "-o", "report.html")


def test_its_plan_is_still_the_one_that_its_files_describe(stored):
    assert stored.json("run", "H0")["ran"] == 0


def test_it_survives_gc(stored):
    stored.run("gc")

    assert_whole(stored, "experiment")


@pytest.mark.parametrize("bundle", sorted(name for name in EXPECTED if name.endswith(".bundle")))
def test_a_stored_bundle_verifies(project, bundle):
    assert_whole(project, bundle, "-C", FORMAT_1 / bundle)


def test_the_stored_experiment_of_format_2_verifies_and_reads(tmp_path):
    stored = Project(shutil.copytree(FORMAT_2 / "experiment", tmp_path / "experiment"), tmp_path / "home")
    assert_whole(stored, "experiment", fixture=FORMAT_2)
    stored.run("report", "-o", "report.html")
    stored.run("gc")
    assert_whole(stored, "experiment", fixture=FORMAT_2)


def test_a_key_that_a_release_made_is_still_the_same_key(tmp_path):
    """The seed and its public key are those of RFC 8032's first test."""
    seed = "9d61b19deffd5a60ba844af492ec2cc44449c5697b326919703bac031cae7f60"
    (tmp_path / "signing_key").write_text(f"rsistore-ed25519-private-key {seed}\n")
    public = base64.b64decode(own_signer(tmp_path).public_key.split()[1])[-32:]
    assert public.hex() == "d75a980182b10ab7d54bfed3c964073a0ee172f3daa62325af021a68f707511a"
