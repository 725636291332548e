"""Started campaigns with a proposer, on a harness whose score is the number in the file `knows`."""

import json

from support.cli import COUNTING_HARNESS

MARKER = "zebra-quartz"
SPLITS = ("train", "validation", "validation", "holdout")


def rows():
    """Only the hidden tasks hold the marker."""
    for n in range(64):
        split = SPLITS[n % 4]
        word = "apples" if split == "train" else f"{MARKER} pears in a basket by the old garden access"
        yield {
            "id": f"t{n}" if split == "train" else f"{MARKER}{n}",
            "input": f"{n} {word}",
            "target": str(n),
            "split": split,
        }


def start_with(project, proposer, *, harness="", more="", files=(), tasks=None, deterministic=True):
    toml = (
        f'[harness]\nrun = ". ./answer.sh"\ndeterministic = {json.dumps(deterministic)}\n{harness}\n'
        f'[suites.count]\ntasks = "tasks.jsonl"\n{more}\n[proposer]\n{proposer}\n'
    )
    lines = "".join(json.dumps(row) + "\n" for row in tasks or rows())
    own = {"harness/answer.sh": COUNTING_HARNESS, "harness/knows": "8\n"}
    project.write({"rsis.toml": toml, "tasks.jsonl": lines, **own, **dict(files)})
    project.commit("baseline")
    project.run("start")
    return project


def command(script, *, unconfined=True):
    return f"kind = \"command\"\nunconfined = {json.dumps(unconfined)}\nrun = '''\n{script}\n'''\n"


def outcomes(looped):
    return [(one["verdict"], one["reason"]) for one in looped["rounds"]]


def verdicts(looped):
    return [one["verdict"] for one in looped["rounds"]]


def text_below(folder):
    """Every name and every file's content."""
    return "\n".join(f"{path}\n{path.read_text() if path.is_file() else ''}" for path in folder.rglob("*"))


def stored_bytes(project):
    """All objects, uncompressed."""
    from rsistore.ledger.reader import reading

    with reading(project.root / ".rsis") as history:
        store = history.store
        ids = [found for digit in "0123456789abcdef" for found in store.starting_with(digit)]
        return b"\n".join(store.read(found, store.kind_of(found)) for found in ids)
