import os
import subprocess
import sys

import pytest

from rsistore.trials.functions.hashing import describe

CELL = """
import functools, json, threading
PROMPT, SHOTS, KEY = "be brief", [{"q": "a"}], "a-key-in-a-global"
client, log, cache, tally, calls = threading.Lock(), [], {}, {"n": 0}, 0

@functools.lru_cache
def helper(text):
    return text.upper()

def agent(trial, temperature=0.5):
    global calls
    calls += 1
    log.append(trial)
    cache[trial] = 1
    tally["n"] += 1
    return json.dumps([helper(PROMPT) for _ in SHOTS]), client, KEY, trial in {"x", "y", "z"}

class Bot:
    def __init__(self):
        self.style, self.seen, self.calls = "terse", [], 0
    def __call__(self, trial):
        self.seen.append(trial)
        self.calls += 1
        return self.words()
    def words(self):
        return self.style * 2

bot, cold = Bot(), functools.partial(agent, temperature=0.25)
"""


def defined(cell, name):
    exec(cell, names := {"__name__": "cell"})
    return names[name]


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("agent", "be brief", "be kind"),
        ("agent", '"q": "a"', '"q": "b"'),
        ("agent", "upper", "lower"),
        ("agent", "0.5", "0.7"),
        ("agent", " in {", " not in {"),
        ("cold", "0.25", "0.1"),
        ("bot", "terse", "wordy"),
        ("bot", "* 2", "* 3"),
    ],
)
def test_an_edit_that_is_covered_changes_the_hash(name, old, new):
    assert describe(defined(CELL, name)).digest != describe(defined(CELL.replace(old, new), name)).digest


@pytest.mark.parametrize("name", ["agent", "bot", "cold"])
def test_comments_and_what_a_function_itself_writes_do_not(name):
    function = defined(CELL, name)
    described = describe(function)
    function("a trial")
    assert described.changes() == []
    assert describe(defined("# moved down\n\n" + CELL, name)).digest == described.digest


def test_what_is_not_covered_is_named_and_no_value_is_written_out():
    described = describe(defined(CELL, "agent"))
    assert described.uncovered == ["cache", "calls", "client", "its decorators", "log", "tally"]
    assert "KEY" in described.text() and "a-key-in-a-global" not in described.text()


def test_the_hash_is_the_same_in_another_process():
    code = f"{CELL}\nfrom rsistore.trials.functions.hashing import describe\nprint(describe(agent).digest)"
    ended = subprocess.run(
        [sys.executable, "-"],
        input=code,
        env=os.environ | {"PYTHONHASHSEED": "7"},
        capture_output=True,
        text=True,
    )
    assert ended.stdout.strip() == describe(defined(CELL, "agent")).digest, ended.stderr


HOLDING = """
import dataclasses, decimal, enum, pathlib, re, threading, types, msgspec

@dataclasses.dataclass
class Style:
    tone: object
    client: object = dataclasses.field(default_factory=threading.Lock)
    calls: int = 0
    seen: list = dataclasses.field(default_factory=list)
    def count(self):
        self.calls += 1

class Plain:
    def __init__(self, tone):
        self.tone = tone

Slotted = dataclasses.make_dataclass("Slotted", ["tone"], slots=True, frozen=True)
Struct, Tone = msgspec.defstruct("Struct", ["tone"]), enum.Enum("Tone", {"one": 1, "two": 2})

def holding(held):
    return lambda trial: held

def counting(style):
    def agent(trial):
        style.count()
        style.seen.append(trial)
        return style.tone
    return agent
"""


@pytest.mark.parametrize(
    "held",
    [
        *("Style(1)", "Slotted(1)", "Struct(1)", "Plain(1)", "types.SimpleNamespace(tone=1)", "Tone(1)"),
        *("[Style(1)]", "{'a': Style(Plain(1))}", "[threading.Lock(), 1]"),
        *("pathlib.Path('1')", "decimal.Decimal(1)", "re.compile('1')"),
    ],
)
def test_closures_that_differ_only_in_an_object_that_they_hold(held):
    cells = (f"{HOLDING}\nagent = holding({one})" for one in (held, held, held.replace("1", "2")))
    first, again, other = (describe(defined(cell, "agent")).digest for cell in cells)
    assert first == again != other


def test_what_an_object_counts_or_logs_is_left_out_and_named():
    terse, wordy = (defined(f"{HOLDING}\nagent = counting(Style({tone}))", "agent") for tone in (1, 2))
    described = describe(terse)
    terse("a trial")
    assert described.changes() == [] and described.digest != describe(wordy).digest
    assert described.uncovered == ["style.calls", "style.client", "style.seen"]
