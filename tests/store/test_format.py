"""docs/reference/format.md is true of what rsistore writes."""

import json
import re
import runpy
from pathlib import Path
from typing import get_args

from rsistore.records.base import Kind
from rsistore.records.events import AnyEvent
from support.faults import PACK

HERE = Path(__file__).parent
reader = runpy.run_path(str(HERE / "plain_reader.py"))


def test_a_plain_reader_agrees_before_and_after_a_rewrite(judged):
    large = b"0123456789" * 900_000
    judged.write({"large": large}).run("attach", "large")
    for command in (["status"], ["gc"], ["redact", "HEAD:notes.txt"]):
        judged.run(*command)
        pack, status, verified = (
            (judged.root / PACK).read_bytes(),
            judged.json("status"),
            judged.json("verify"),
        )
        assert reader["refs_in"](pack) == {**status["refs"], "HEAD": status["head"], "tip": verified["head"]}
        objects = {found: (name, data) for found, name, data in reader["objects_in"](pack)}
        files = json.loads(objects[json.loads(objects[status["head"]][1])["tree"]][1])["files"]
        assert objects[files["knows"]["blob"]] == ("blob", b"999\n")
        assert ("blob", large) in objects.values()
        assert [found for found, (name, _) in objects.items() if name == "redacted"] == verified["redacted"]
    assert pack[55 + 4] == 254, "the pack has no dictionary, so that part went untested"


def test_a_plain_reader_reads_a_bundle_and_a_remote(judged, tmp_path):
    head = judged.json("bundle", "-o", tmp_path / "bundle", "--withhold", "outputs")["head"]
    bundle = (tmp_path / "bundle").read_bytes()
    assert reader["cover_of"](bundle)["head"] == reader["refs_in"](bundle)["tip"] == head
    judged.run("push", tmp_path / "remote")
    commit = judged.commit("more", {"knows": "7\n"})
    judged.run("push")
    steps = [json.loads(step.read_text()) for step in sorted((tmp_path / "remote/steps").iterdir())]
    parts = [tmp_path / "remote/parts" / part["hash"] for step in steps for part in step["parts"]]
    assert reader["refs_in"](b"".join(part.read_bytes() for part in parts))["HEAD"] == commit


def test_a_plain_reader_reads_format_2():
    fixture = HERE.parents[1] / "fixtures/format-2"
    pack = (fixture / "experiment" / PACK).read_bytes()
    entries = [
        reader["signed_record"](data) for _, name, data in reader["objects_in"](pack) if name == "entry"
    ]
    assert {entry["format"] for entry in entries} == {1, 2}
    expected = json.loads((fixture / "expected.json").read_text())["experiment"]
    assert reader["refs_in"](pack)["tip"] == expected["verify"]["head"]


def test_the_page_names_every_type_and_event():
    page = (HERE.parents[1] / "docs/reference/format.md").read_text("utf-8")
    assert re.findall(r"^\| (\d+) \| `(\w+)` \|", page, re.M) == [
        (str(int(kind)), kind.label) for kind in Kind
    ]
    rows = page.partition("| Event | Links to |")[2].partition("\n\n")[0].splitlines()[2:]
    listed = {name for row in rows for name in re.findall(r"`(\w+)`", row.split("|")[1])}
    assert listed == {event.__struct_config__.tag for event in get_args(AnyEvent)}
