"""The experiments that `rsis demo --protocol` runs. Only the edits are given: every outcome is computed."""

import json
from itertools import product
from pathlib import Path
from typing import NamedTuple

from rsis.demos import minutes
from rsis.demos.minutes import Edit
from rsis.templates import files_below
from rsis.templates.protocols import with_protocol

_MORE_NUMBERS = minutes.USEFUL
_BLANK = Edit("tidy the spacing", "numbers.txt", "two 2", "two  2")
_ZERO = Edit("count from zero", "numbers.txt", "two 2\nthree 3", "two 1\nthree 2")
_SHORT_UNITS = Edit("learn short units", "units.txt", "days", "hrs 60\nmins 1\ndays")
_NO_WORDS = Edit("drop the words for numbers but one", "numbers.txt", "three 3\n", "")


class Scene(NamedTuple):
    """`folder` is below the demo's own."""

    folder: str
    remark: str
    files: dict[str, bytes]
    rounds: int


def scenes_of(protocol: str) -> list[Scene]:
    """The last is the main one."""
    if protocol == "bounded":
        return _bounded()
    files = minutes.experiment_files()
    if protocol != "noise-band":  # whose band would be too wide with half the tasks
        files["tasks.jsonl"] = b"".join(files["tasks.jsonl"].splitlines(keepends=True)[::2])
    if protocol == "frontier":
        remark = "Three edits, then a fourth. All are scored, and a round's row shows its best."
        rounds = [[_MORE_NUMBERS, _NO_WORDS, minutes.HARMFUL], [_SHORT_UNITS]]
    elif protocol == "self-judged":
        remark = "Three edits, of which the proposer itself rejects one. Only the holdout measures any."
        doubted = minutes.HARMFUL._replace(message=f"{minutes.HARMFUL.message}\n\nverdict: reject")
        rounds = [[_MORE_NUMBERS], [doubted], [_SHORT_UNITS]]
    else:
        remark, rounds = (
            "A useless edit, a useful one and a harmful one.",
            [[_BLANK], [_MORE_NUMBERS], [_ZERO]],
        )
    return [_scene("", remark, protocol, files, rounds)]


def _scene(
    folder: str, remark: str, protocol: str, files: dict[str, bytes], rounds: list[list[Edit]]
) -> Scene:
    toml = files["rsis.toml"].decode() + '\n[proposer]\nkind = "edits"\n'
    own = {"rsis.toml": with_protocol(toml, protocol, "numbers.txt").encode()}
    edits = _edit_files(files, [edit for edits in rounds for edit in edits])
    return Scene(folder, remark, files | own | edits, len(rounds))


def _edit_files(files: dict[str, bytes], edits: list[Edit]) -> dict[str, bytes]:
    written = {}
    for number, edit in enumerate(edits, 1):
        written[f"edits/{number}/{edit.path}"] = edit.applied_to(
            files[f"harness/{edit.path}"].decode()
        ).encode()
        written[f"edits/{number}/hypothesis.md"] = f"{edit.message}\n".encode()
    return written


def _bounded() -> list[Scene]:
    numbers = {"two": 2, "three": 3, "four": 4, "five": 5}
    units = {"hours": 60, "days": 1440, "hrs": 60, "weeks": 10080}
    rows = []
    for number, unit, case in product(numbers, units, (str.lower, str.title)):
        # Weeks come up only among the sealed tasks.
        split = "holdout" if unit == "weeks" or case is str.title else "validation"
        target = numbers[number] * units[unit]
        rows.append({"input": case(f"{number} {unit}"), "target": target, "split": split})
    tasks = "".join(json.dumps(row) + "\n" for row in rows).encode()
    files = files_below(Path(__file__).parent / "glossary") | {"tasks.jsonl": tasks}

    def without(word: str, path: str, why: str) -> Edit:
        return Edit(f"drop {word.split()[0]} from {path}: {why}", path, f"{word}\n", "")

    cases = {
        "cases/cheaper-but-worse": (
            "An edit that is cheaper, and worse.",
            [without("three 3", "general.txt", "rare")],
        ),
        "cases/regresses-on-rerun": (
            "Two edits that are each harmless, and harmful together.",
            [without("days 1440", path, "the other has it") for path in ("general.txt", "domain.txt")],
        ),
        "cases/holdout-regression": (
            "An edit that validation cannot fault, and the holdout can.",
            [without("weeks 10080", "domain.txt", "unused")],
        ),
        "": (
            "A general edit and one for the domain, which compose.",
            [
                Edit("learn more numbers", "general.txt", "days", "four 4\nfive 5\ndays"),
                Edit("learn hrs", "domain.txt", "days", "hrs 60\ndays"),
            ],
        ),
    }
    return [_scene(folder, remark, "bounded", files, [edits]) for folder, (remark, edits) in cases.items()]
