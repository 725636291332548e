"""From a task file to a score, and what is shown of that before a trial is paid for."""

import gzip
import json

import pytest

import rsistore
from rsistore.campaign.planning.planner import Planner
from rsistore.campaign.planning.scoring import scoring_warnings
from rsistore.experiment.handle import Experiment
from rsistore.records.settings import SPLITS
from support.cli import shared_data
from support.docs import blocks_of

ALL_TRAIN = "split = { train = 1 }\n"


def set_up(project, suite, files, run="cat"):
    config = f"[harness]\nrun = {json.dumps(run)}\n[suites.s]\n{suite}\n"
    return project.write({"rsis.toml": config, "harness/notes": "", **files})


def jsonl(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def draft(project, **known):
    experiment = Experiment(project.root, project.home, project.env)
    return Planner(experiment, experiment.config()).draft(None, **known)


def rewards(project):
    project.commit("baseline")
    return [task["reward"] for task in project.json("run")["tasks"]]


@pytest.mark.parametrize(
    "rows", ["3.0,3.0\n4.5,4.5\n2.0,2.0\n", "42,42.0\n1.5,1.5\n7,7.0\n", "42,42.0\n1,1.0\n7,7.0\n"]
)
def test_ratings_keep_their_point_and_a_column_from_pandas_still_matches(project, rows):
    assert (
        rewards(set_up(project, f'tasks = "t.csv"\n{ALL_TRAIN}', {"t.csv": f"input,target\n{rows}"}))
        == [1] * 3
    )


# A made-up row in the layout of each set.
PUBLISHED_LAYOUTS = {
    "gsm8k.jsonl": json.dumps(
        {
            "question": "Ida fills 3 trays with 8 buns each. How many buns is that?",
            "answer": "3 * 8 = <<3*8=24>>24\n#### 24",
        }
    ),
    "mmlu.jsonl": json.dumps(
        {
            "question": "Which metal is liquid at 20 °C?",
            "subject": "chemistry",
            "choices": ["tin", "zinc", "mercury", "lead"],
            "answer": 2,
        }
    ),
    "arc.jsonl": json.dumps(
        {
            "id": "q1",
            "question": "What melts snow?",
            "choices": {"text": ["shade", "heat"], "label": ["A", "B"]},
            "answerKey": "B",
        }
    ),
    "squad.json": json.dumps(
        {
            "version": "1.1",
            "data": [
                {
                    "title": "Mill",
                    "paragraphs": [
                        {
                            "context": "The mill at Orby ground rye until 1931.",
                            "qas": [
                                {
                                    "id": "m1",
                                    "question": "What did the mill grind?",
                                    "answers": [{"text": "rye", "answer_start": 24}],
                                }
                            ],
                        }
                    ],
                }
            ],
        }
    ),
    "humaneval.jsonl": json.dumps(
        {
            "task_id": "Mine/0",
            "prompt": "def twice(n):\n",
            "entry_point": "twice",
            "test": "def check(f):\n    assert f(4) == 8\n",
        }
    ),
    "tests.yaml": "- vars: {language: French, text: thank you}\n  assert: [{type: icontains, value: merci}]",
}


def test_the_manuals_published_layouts_are_read_and_scored(project):
    blocks = blocks_of("docs/reference/tasks.md")
    files = {
        block.mark.removeprefix("file="): block.text for block in blocks if block.mark.startswith("file=")
    }
    files |= PUBLISHED_LAYOUTS
    [suites] = [
        block.text.replace("verifier =", f"{ALL_TRAIN}\nverifier =")
        for block in blocks
        if block.mark == "suites"
    ]
    replies = {
        "Ida*": "3 trays of 8 make 24 buns.",
        "*C)?mercury*": "**Answer:** mercury",
        "*B)?heat*": "The answer is (B).",
        "*Orby*grind*": "It ground rye.",
        "def*": "    return 2 * n",
        "*French:?thank*": "Merci !",
    }
    cases = "".join(f"{key.replace(')', '?')}) echo '{reply}';;\n" for key, reply in replies.items())
    files |= {
        "harness/reply.sh": f"case $(cat) in\n{cases}esac",
        "rsis.toml": f'[harness]\nrun = "sh reply.sh"\n{suites}',
    }
    assert rewards(project.write(files)) == [1] * 6
    project.write({"harness/reply.sh": "echo 'The answer is A.'"})
    assert rewards(project) == [0] * 6


def passages(count):
    return [{"input": f"{p} {q}", "target": str(q), "passage": p} for p in range(count) for q in range(4)]


def splits_by_passage(live):
    found = {}
    for split in SPLITS:
        for ref in live.plan.tasks(split):
            found.setdefault(live.tasks[ref.content].group, set()).add((split, ref.unit))
    return found


def test_a_group_lands_in_one_split_and_is_one_unit(project):
    suite = 'tasks = "t.jsonl"\ncolumns = { group = "passage" }'
    live = draft(set_up(project, suite, {"t.jsonl": jsonl(passages(60))}))
    placed = splits_by_passage(live)
    assert {len(found) for found in placed.values()} == {1} and len(set().union(*placed.values())) == 60
    assert all(live.plan.tasks(split) for split in SPLITS)

    seen = live.plan.tasks("holdout")[0]
    assert seen.unit not in {
        ref.unit for ref in draft(project, seen=[seen.fingerprint]).plan.tasks("holdout")
    }
    more = [{"input": f"new {p}", "target": "1", "passage": p} for p in range(60)]
    assert splits_by_passage(draft(project.write({"t.jsonl": jsonl(more + passages(60))}))) == placed
    copy = {"input": "0 0", "target": "0", "passage": 1}
    joined = splits_by_passage(draft(project.write({"t.jsonl": jsonl([*passages(60), copy])})))
    assert joined["0"] == joined["1"] and len(joined["0"]) == 1


def test_a_campaign_on_a_file_for_each_split_counts_groups_in_its_holdout(project):
    rows = passages(30)
    suite = 'tasks = { train = "a.jsonl.gz", holdout = "b.json" }\ncolumns = { group = "passage" }\n'
    suite += 'template = "{{ input }}. The answer is {{ input[-1] }}."\n'
    suite += 'verifier = "answer"\n[holdout]\nrepeats = 1'
    set_up(
        project,
        suite,
        {"a.jsonl.gz": gzip.compress(jsonl(rows[:100]).encode()), "b.json": json.dumps(rows[100:])},
    )
    project.commit("baseline")
    counts = project.json("start")["suites"]["s"]
    assert (
        counts["holdout"] == 20
        and counts["train"] + counts["validation"] == 100
        and min(counts.values()) >= 20
    )
    project.run("freeze")
    result = project.json("holdout", "--once")["suites"]["s"]
    assert (result["tasks"], result["baseline"]) == (5, 1) and project.json("verify")["ok"]


@pytest.mark.parametrize(
    ("verifier", "targets", "said"),
    [
        ("contains", ["valid", "invalid"], 'passes "invalid" where the target is "valid"'),
        ("contains", ["yes", "no"], 'cannot answer that." scores 0.50'),
        ("contains", ["cat", "dog"], "an output that lists every target scores 1.00"),
        ("regex", ["2+2", "f(x)"], "fails as its own answer"),
        ("regex", ["a*", "b"], "an empty output scores 0.50"),
        ("exact", ["So 2.\n#### 2", "So 3.\n#### 3"], "demands all of a worked target"),
        ("exact", [1.0, 2.0], "read without their .0"),
        ("answer", ["ham"] * 9 + ["spam"], 'always answering "ham" scores 0.90'),
        ("answer", ["['a', 'b']", "['c']"], "its items are not accepted answers"),
        ("answer", ["1,5", "2,5"], "read as two numbers"),
        ("answer", ["word " * 40, "other " * 40], "too long to be matched"),
        ("answer", ["valid", "invalid"], None),
        ("exact", ["valid", "invalid"], None),
        ("regex", [r"^\d+$", r"^x$"], None),
    ],
)
def test_a_verifier_that_will_mislead_is_warned_of(project, verifier, targets, said):
    rows = [{"input": f"q{n}", "target": targets[n % len(targets)]} for n in range(20)]
    set_up(project, f'tasks = "t.jsonl"\nverifier = "{verifier}"\n{ALL_TRAIN}', {"t.jsonl": jsonl(rows)})
    warnings = "\n".join(scoring_warnings(draft(project)))
    assert said in warnings if said else not warnings


def test_each_command_warns_and_none_quotes_a_sealed_task(project):
    rows = [
        {
            "q": f"{split} {n}",
            "target": "in" * (n % 2) + ("sane" if split == "holdout" else "valid"),
            "split": split,
        }
        for split in SPLITS
        for n in range(4)
    ]
    set_up(
        project,
        'tasks = "t.jsonl"\nverifier = "contains"\ntemplate = "Is it?\\n{{ q }}"',
        {"t.jsonl": jsonl(rows)},
    )
    project.write({"other/notes": "more"}).commit("baseline")
    compare = ["compare", "harness", "other", "--run", "cat", "--tasks", "t.jsonl", "--verifier", "contains"]
    compare += ["--set", "suites.main.template=Is it? {{ q }}", "--set", "harness.deterministic=true"]
    for command in (["plan"], ["doctor"], ["start"], compare):
        ended = project.run(*command)
        printed = ended.stdout + ended.stderr
        assert 'passes "invalid" where the target is "valid"' in printed and "sane" not in printed
        if command[0] in ("plan", "doctor"):
            assert "│ Is it?\n  │ train " in printed and "  target: " in printed


def test_python_takes_templates_groups_and_a_file_for_each_split(project, monkeypatch):
    monkeypatch.chdir(project.root)
    monkeypatch.setenv("RSIS_HOME", str(project.home))
    rows = [{"x": n / 2, "a": {"key": n / 2}, "set": n // 2} for n in range(60)]
    suite = {"template": "{{ '%.1f' % x }}", "columns": {"target": "a.key", "group": "set"}}
    project.write({"a.jsonl": jsonl(rows[:50]), "b.jsonl": jsonl(rows[50:])})
    for tasks in ({"validation": "a.jsonl", "holdout": project.root / "b.jsonl"}, rows):
        result = rsistore.compare(
            lambda trial: "?", lambda trial: trial.input, tasks=tasks, settings={"suites": {"main": suite}}
        )
        assert (result.verdict, result.candidate_score, result.sealed_tasks % 2) == ("keep", 1, 0)
        assert tasks is rows or result.sealed_tasks == 10


def test_a_forecast_after_an_edit_shows_no_task_that_is_still_sealed(project):
    rows = jsonl({"id": n, "q": f"question {n}", "target": f"so #### {n}"} for n in range(30))
    suite = (
        'tasks = "t.jsonl"\ntemplate = "{{ q }}%s"\nsplit = { train = %s, validation = ["2"], holdout = %s }'
    )
    set_up(project, suite % ("", '["0"]', '["1"]'), {"t.jsonl": rows}).commit("baseline")
    project.run("start")
    shown = set_up(project, suite % ("?", '["1"]', '["3"]'), {}).json("plan")
    assert shown["examples"] == {} and "#### 1" not in str(shown["warnings"])
    shown = set_up(project, suite % ("?", '["0", "1"]', '["3"]'), {}).json("plan")
    assert shown["examples"]["s"]["input"] == "question 0?"


def test_the_shared_case_of_ratings_scores_in_full(project):
    files = {"t.csv": shared_data("cases/ratings.csv").read_text()}
    assert rewards(set_up(project, f'tasks = "t.csv"\n{ALL_TRAIN}', files)) == [1] * 3
