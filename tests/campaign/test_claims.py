"""`--no-worse`, `--suite` and `--accept`, and what a verdict says of itself."""

import json
import re
import shlex
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

import rsistore
from rsistore.campaign.claims import claim_of
from rsistore.errors import BadInput
from rsistore.experiment.results import Judgement
from rsistore.queries.explanations import explained
from rsistore.reports.text.verdicts import conclusion_text
from support.cli import COUNTING_HARNESS

DETERMINISTIC = "deterministic = true"
COMPARE = ("compare", "old", "new", "--run", ". ./answer.sh", "--tasks", "tasks.csv", "--all-tasks")


def rows(word, **splits):
    """Tasks of the counting harness. Each split is given as the numbers that it holds."""
    listed = ((split, n) for split, numbers in splits.items() for n in numbers)
    return "".join(
        json.dumps({"id": f"{word}{n}", "input": f"{n} {word}", "target": str(n), "split": split}) + "\n"
        for split, n in listed
    )


def counting(job, knows, **settings):
    """The score on validation is knows / 20."""
    job.set_up(knows=knows, **settings)
    return job.write({"tasks.jsonl": rows("apples", validation=range(20), train=[20], holdout=range(21, 25))})


@pytest.fixture
def two(project):
    tasks = "input,target\n" + "".join(f"{n} apples,{n}\n" for n in range(25))
    files = {f"{name}/answer.sh": COUNTING_HARNESS for name in ("old", "new")}
    return project.write(files | {"old/knows": "20\n", "new/knows": "020\n", "tasks.csv": tasks})


@pytest.mark.slow
def test_a_harmless_edit_is_no_gain_and_no_worse_and_the_second_question_is_counted(job):
    counting(job, 10).run("start")
    edit = job.commit("a refactoring", {"notes": "tidier\n"})
    first = job.json("judge")
    assert (first["reason"], first["finding"], first["questions"]) == ("futile", "little_gain", 1)
    assert first["suites"] == {"count": {"won": 0, "lost": 0, "pairs": 31, "worse": False}}
    assert first["interval"] == pytest.approx([-0.12, 0.12], abs=0.02)
    assert first["looks_deterministic"] and "--no-worse" in first["next"]

    printed = job.run("judge", "--no-worse", "--check").stdout
    assert "less than the margin of 0.1" in printed and "question 2 of this edit" in printed
    trials, again = job.trials(), job.json("judge", "--no-worse", "--margin", "0.10")
    assert (again["reason"], again["recorded"], again["last_kept"]) == ("no_worse", True, edit)
    assert job.json("judge", "--check", code=6)["decision"] == first["decision"]
    assert job.json("judge", "--no-worse", "--margin", "0.01", "--check", code=6)["reason"] == "identical"
    assert job.trials() == trials
    job.run("report", "-o", "report.md")
    assert "H1 was kept at question 2" in (job.root / "report.md").read_text()


def test_margins_do_not_add_up(job):
    baseline = counting(job, 10, harness=DETERMINISTIC).json("start")["baseline"]
    verdicts = []
    for knows in (9, 8, 10, 20, 19):
        job.commit(f"know {knows}", {"knows": f"{knows}\n"})
        verdicts.append(job.json("judge", *["--no-worse"] * (knows != 20)))
    assert [one["reason"] for one in verdicts] == [
        "no_worse",
        "not_as_good",
        "no_worse",
        "better",
        "no_worse",
    ]
    assert [one["reference"] for one in verdicts] == [baseline] * 3 + [None, verdicts[3]["candidate"]]
    assert (verdicts[1]["incumbent_score"], verdicts[1]["candidate_score"], verdicts[2]["trials"]) == (
        0.5,
        0.4,
        0,
    )
    assert "2 tasks lost" in job.run("show", verdicts[1]["decision"]).stdout
    job.run("report", "-o", "report.md")
    assert (
        "H1, H2, H4 were kept as no worse by 0.1, which claims no gain"
        in (job.root / "report.md").read_text()
    )
    assert job.json("verify")["ok"]


def test_three_wins_are_too_few_and_an_acceptance_is_named_in_every_report(job):
    counting(job, 10, harness=DETERMINISTIC).run("start")
    edit = job.commit("three more", {"knows": "13\n"})
    printed = job.run("judge").stdout
    assert "3 won to 0 lost may be chance" in printed and "--no-worse" in printed and "--accept" in printed
    trials, accepted = job.trials(), job.json("judge", "--accept", "I read <all> three")
    assert (accepted["verdict"], accepted["reason"], accepted["last_kept"]) == ("keep", "accepted", edit)
    assert job.trials() == trials and job.json("judge", "--accept", "again")["recorded"]
    job.run("freeze")
    texts = [job.run(*command).stdout for command in (["holdout", "--once"], ["show", accepted["decision"]])]
    for name in ("report.md", "report.html"):
        job.run("report", "-o", name)
        texts.append((job.root / name).read_text())
    assert all("outside the bound" in text and "I read" in text for text in texts)
    assert "<all>" not in texts[-1] and "(accepted" in job.run("log").stdout and job.json("verify")["ok"]


def test_a_suite_is_asked_about_alone_and_none_is_sacrificed(job):
    answer = 'read n word; read limit <"$word"; [ "$n" -lt "$limit" ] && echo "$n" || echo no'
    counting(job, 0, answer=answer, more='[suites.safety]\ntasks = "safety.jsonl"')
    job.write({"safety.jsonl": rows("pears", validation=range(30, 33), holdout=[33])})
    job.commit("baseline", {"apples": "0\n", "pears": "99\n"})
    job.run("start")
    job.commit("all for one", {"apples": "20\n", "pears": "0\n"})
    judged = job.json("judge", "--suite", "count")
    assert (judged["reason"], judged["finding"], judged["detail"]) == ("suite_worse", "worse", "safety")
    assert judged["suites"]["safety"] == {"won": 0, "lost": 6, "pairs": 6, "worse": True}
    job.commit("both", {"pears": "99\n"})
    printed = job.run("judge", "--suite", "count", "--check").stdout
    assert "0.00 → 1.00 on validation of count" in printed and "safety 5 pairs · 0 won, 0 lost" in " ".join(
        printed.split()
    )
    assert "count, safety" in job.refusal("judge", "--suite", "Safe", code=2)["hint"]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        *(
            ({"no_worse": True, "margin": margin}, "between 0 and 1")
            for margin in (0, 1, -0.1, 10, 1e-9, float("nan"), "0.1")
        ),
        ({"margin": 0.1}, "without `--no-worse`"),
        ({"no_worse": True, "suite": "count"}, "different questions"),
        ({"suite": "count", "accept": "why"}, "different questions"),
        *(({"accept": why}, "needs a reason") for why in ("", " \n", "x" * 1001, True)),
    ],
)
def test_a_question_that_makes_no_sense_is_refused(flags, cause):
    with pytest.raises(BadInput, match=cause):
        claim_of(**flags)


def test_paired_takes_the_new_questions_and_a_preset_says_that_it_does_not(job):
    counting(job, 10, harness=DETERMINISTIC, more='[gate]\npolicy = "paired"').run("start")
    job.commit("a refactoring", {"notes": "tidier\n"})
    assert job.json("judge", "--no-worse")["reason"] == "no_worse"
    job.edit("rsis.toml", '"paired"', '"three-repeat"')
    job.append("tasks.jsonl", rows("apples", holdout=range(40, 44))).run("start", "--new")
    assert "three-repeat policy takes no" in job.refusal("judge", "--accept", "why", code=2)["message"]


def test_a_campaign_that_pinned_the_former_default_keeps_it_when_no_policy_is_named(job):
    settings = 'alpha = 0.1\ncap = 50\ntarget = 0.2\nbeta = 0.1\nscope = "campaign"\nmust_pass = ["apples0"]'
    counting(job, 1, more=f'[gate]\npolicy = "paired"\n{settings}').run("start")
    job.edit("rsis.toml", 'policy = "paired"\n', "")
    job.commit("know all", {"knows": "20\n"})
    assert (job.json("plan")["policy"], job.json("judge")["verdict"]) == ("paired", "keep")
    job.append("tasks.jsonl", rows("apples", holdout=range(40, 44))).run("start", "--new")
    assert job.json("plan")["policy"] == "kelly"


@pytest.mark.slow
def test_a_small_budget_is_forecast_and_still_gives_an_interval(job):
    counting(job, 10, more="[holdout]\nrepeats = 1\n[budget]\ntrials = 48")
    forecast = job.json("plan")["within_budget"]
    assert "the budget pays for 20 pairs" in job.run("start").stderr
    job.commit("a little better", {"knows": "12\n"})
    stopped = job.json("judge", "--jobs", 1, code=4)
    low, high = stopped["interval"]
    assert (stopped["verdict"], stopped["figures"]["pairs"], forecast["pairs"]) == ("undecided", 20, 20)
    assert low < 0.1 < high and (high - low) / 2 == pytest.approx(forecast["half_width"], abs=0.1)


@pytest.mark.slow
def test_a_pull_requests_check_has_an_exit_status_and_a_summary(two):
    check = (*COMPARE, "--no-worse", "--check", "--summary", "summary.md")
    passed = two.json(*check)
    assert (passed["reason"], passed["questions"]) == ("no_worse", 1)
    plain = two.json(*COMPARE, "--check", code=6)
    assert (plain["reason"], plain["questions"]) == ("futile", 2)
    assert [two.json(*asked)["decision"] for asked in (COMPARE, (*COMPARE, "--no-worse"))] == [
        plain["decision"],
        passed["decision"],
    ]

    assert two.write({"new/knows": "0\n"}).json(*check, code=6)["reason"] == "worse"
    assert two.write({"new/knows": "20\n"}).json(*check)["trials"] == 0
    lines = (two.root / "summary.md").read_text().splitlines()
    asked = "is `new` no worse than `old`, by a margin of 0.1?"
    heads = [f"## {verdict}: {asked}" for verdict in ("KEEP", "DISCARD", "KEEP")]
    assert [line for line in lines if line.startswith("#")] == heads and "- it is shown to be worse" in lines
    assert any(re.fullmatch(r"\| `main/\S+` \| `(\d+).*` \| `\1` \| `\1` \| `no` \|", line) for line in lines)
    assert not any("rsis show" in line for line in lines)


def test_a_failed_check_says_why_with_no_other_command(two):
    two.write({"new/answer.sh": "echo 'no module named yaml' >&2; exit 1"})
    compared = two.json(*COMPARE, "--all-tasks", "--no-worse", "--summary", "summary.md")
    assert "`crashed: no module named yaml` |" in (two.root / "summary.md").read_text()
    report = two.json("-C", compared["store"], "report")
    assert report["answer"] == "1 round kept 0 edits. This campaign has no holdout."


def test_a_comparison_names_a_column_with_an_option(two):
    two.write({"sheet.csv": "Question,Expected Answer\n" + "".join(f"{n} x,{n}\n" for n in range(40))})
    asked = ("compare", "old", "new", "--run", "sh answer.sh", "--tasks", "sheet.csv")
    option = shlex.split(two.error(*asked, code=2)["hint"].partition(": ")[2])
    assert two.json(*asked, *option)["trials"]


@pytest.mark.parametrize(
    ("scores", "pairs", "conclusion", "advice"),
    [
        ((0.6, 0.4), 60, "it scored 0.20 lower, and the margin is 0.1", "rsis show"),
        ((0.21, 0.13), 198, "too few trials to rule out a loss of 0.1", "needs fewer trials$"),
        ((0.21, 0.13), 400, "too few trials to rule out a loss of 0.1", "raise `gate.cap`"),
    ],
)
def test_more_trials_are_advised_only_where_they_could_help(scores, pairs, conclusion, advice):
    judged = Judgement("discard", "not_as_good", "d" * 64, 2 * pairs, 0, "a", "b", "", "a")
    judged = replace(
        judged, incumbent_score=scores[0], candidate_score=scores[1], margin=0.1, figures={"pairs": pairs}
    )
    judged = explained(judged, SimpleNamespace(interval=(-0.3, 0.1), suites={}), deterministic=False, cap=400)
    assert conclusion_text(judged).endswith(conclusion) and re.search(advice, judged.next)


def test_a_comparison_that_the_former_default_decided_gets_no_second_look(two):
    two.write({"new/knows": "0\n"})
    first = two.json(*COMPARE, "--set", "gate.policy=paired")
    again = two.json(*COMPARE)
    assert (again["decision"], again["recorded"], again["store"]) == (first["decision"], True, first["store"])


def test_a_comparison_keeps_its_answer_when_the_former_default_is_asked_later(two):
    two.write({"new/knows": "0\n"})
    first = two.json(*COMPARE)
    assert two.json(*COMPARE, "--set", "gate.policy=paired")["store"] != first["store"]
    again = two.json(*COMPARE)
    assert (again["decision"], again["store"]) == (first["decision"], first["store"])


@pytest.mark.filterwarnings("ignore:only")
def test_the_python_api_asks_the_same_questions(tmp_path, monkeypatch):
    monkeypatch.setenv("RSIS_HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    given = {
        "tasks": [{"input": f"say {n}", "target": str(n)} for n in range(30)],
        "run": lambda _, trial: trial.input[4:],
    }
    assert rsistore.compare({"p": "a"}, {"p": "b"}, no_worse=True, margin=0.5, **given).reason == "no_worse"
    experiment = rsistore.Experiment(tmp_path / "campaign", {"p": "a"}, **given)
    asked = [{}, {"suite": "main"}, {"no_worse": True, "margin": 0.5}, {}]
    answers = [experiment.judge({"p": "b"}, **one) for one in asked]
    assert [(one.reason, one.recorded) for one in answers] == [
        ("futile", False),
        ("futile", True),
        ("no_worse", False),
        ("futile", True),
    ]
    assert experiment.judge({"p": "c"}, accept="shorter").reason == "accepted" and experiment.files() == {
        "p": "c"
    }
