"""The .jsonl files beside this one are model-labelled. See docs/explanation/measurements.md."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rsistore.config.extensions import VERIFIERS
from rsistore.errors import BadInput
from rsistore.records.plans import Task
from rsistore.trials.verifiers.answers import formulas
from rsistore.trials.verifiers.functions import call_verifier, check_verifier
from support.cli import shared_data


def cases(name):
    return list(map(json.loads, Path(__file__).with_name(f"{name}_answers.jsonl").read_text().splitlines()))


def loaded(name="answer", **settings):
    return VERIFIERS.load(name, VERIFIERS.pin(name, settings))


def graded(output, target, input="", verifier="answer", **settings):
    ended = call_verifier(loaded(verifier, **settings), output, Task("t", input, target), bool)
    printed = json.loads(ended.stdout)
    return printed if isinstance(printed, dict) else {"reward": printed}


def disagreements(rows):
    return [
        row["output"]
        for row in rows
        if graded(row["output"], row["target"], row.get("input", ""), row.get("verifier", "answer"))["reward"]
        != row["reward"]
    ]


def test_each_sample_gets_its_reward():
    rows = shared_data("cases/answers.jsonl").read_text().splitlines()
    assert rows and disagreements(map(json.loads, rows)) == []


def test_written_cases_miss_only_what_needs_knowledge():
    assert disagreements(cases("written")) == ["A physician.", "Ada Lovelace"]


def test_later_cases_miss_only_what_needs_knowledge_of_the_question():
    assert disagreements(cases("later")) == [
        r"\boxed{1, -2}",
        "The Carolina Panthers beat the Denver Broncos.",
    ]


def test_it_agrees_with_the_labels_on_a_real_models_outputs():
    rows = cases("model")
    assert len(rows) >= 300 and len(disagreements(rows)) <= 0.02 * len(rows)


@pytest.mark.parametrize(
    ("output", "target", "reward"),
    [
        ("Answer: Let's think. 3 + 4 = 7. Then 7 * 2 = 14. She has 14 eggs.", "14", 1),
        ("To find the answer:\n1. Add 3 and 4.\n2. Double it.\nShe has 14 eggs.", "14", 1),
        ("The answer is Paris. I hope my answer is clear.", "Paris", 1),
        ("So the answer is ash oak pine yew zest.", "ash oak", 0),
    ],
)
def test_words_around_a_marker_are_not_taken_for_the_answer(output, target, reward):
    assert graded(output, target)["reward"] == reward


@pytest.mark.parametrize(
    ("output", "feedback"),
    [
        ("So the answer is $12.", 'found "12"'),
        ("So the answer is 13.", 'found "13"; expected: 12'),
        ("It is 12 or 13.", 'found several answers in "12 or 13"; expected: 12'),
        ("Who knows?", "found no answer; expected: 12"),
    ],
)
def test_feedback_says_what_was_found(output, feedback):
    assert graded(output, "6 and 6\n#### 12")["feedback"] == feedback


@pytest.mark.parametrize(
    ("setting", "target", "right", "wrong"),
    [
        ({"pattern": r"RESULT=(\S+)"}, "7", "RESULT=8 RESULT=7.0 so the answer is 9", "7"),
        ({"pattern": r"^\w+$"}, "(B)", "B\nthe answer is A", "A\nthe answer is B"),
        ({"tolerance": 0.01}, "3.14159", "About 3.15.", "About 3.16."),
        ({"tolerance": "1%"}, "2000", "2,020", "2,021"),
        ({"tolerance": 0.01}, r"\sqrt{2}", "The answer is 1.41.", "The answer is 1.4."),
    ],
)
def test_settings(setting, target, right, wrong):
    assert [graded(output, target, **setting)["reward"] for output in (right, wrong)] == [1, 0]


@pytest.mark.parametrize("setting", [{"pattern": "("}, {"tolerance": -1}, {"tolerance": "some"}, {"x": 1}])
def test_a_wrong_setting_is_named_before_any_trial(setting):
    with pytest.raises(BadInput, match=next(iter(setting))):
        check_verifier(loaded(**setting), [], "tasks.csv")


@pytest.mark.slow
def test_a_formula_that_never_ends_is_wrong_in_any_thread_and_harms_no_other(monkeypatch):
    monkeypatch.setattr(formulas, "FORMULA_SECONDS", 1)
    outputs = [r"\boxed{9^{9^{9^{9}}}}", r"\boxed{\sqrt{50}}", r"\boxed{\sqrt{51}}"]
    with ThreadPoolExecutor(3) as pool:
        assert [one["reward"] for one in pool.map(graded, outputs, [r"5\sqrt{2}"] * 3)] == [0, 1, 0]


TARGETS = ["(A)", "12", "yes", "New Delhi", "] )", "5 km", "ash fern moss", {"a": 1}, ["x", "7"]]
PIECES = [
    *"A1 \n.,(){}[]$*-/\\:%ſİ٣",
    "answer is ",
    "\\boxed",
    "<answer>",
    "1/0",
    "or ",
    "not ",
    "ſix",
    "####",
]


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from(PIECES)).map("".join))
def test_any_text_gets_a_score(output):
    for target in TARGETS:
        assert graded(output, target, "A) one\nB) two")["reward"] in (0, 1)


@pytest.mark.slow
@pytest.mark.long
@pytest.mark.parametrize(
    "piece", ["1 ", "1", " ", "\n", "(", "{", "A ", "New Delhi ", "answer is ", "\\boxed{", "a."]
)
def test_an_output_that_repeats_itself_up_to_the_limit_is_graded(piece):
    began = time.process_time()
    for target in TARGETS:
        graded(piece * (4_000_000 // len(piece)), target, "A) one\nB) two")
    assert time.process_time() - began < 60  # a guard against work that is not linear, which takes hours
