import math

import pytest

from rsistore.trials.verifiers.last_number import last_number

# Its time is `base`, and up to 9 more by its seed.
TIMED = (
    'read seed; [ "$seed" = "$RSIS_SEED" ] || exit 1; read base <base; echo "took $((base + seed % 10)) ms"\n'
)
TOML = '[harness]\nrun = ". ./run.sh"\n[holdout]\nrepeats = 1\n[suites.speed]\ngoal = "lower"\n'


def started(project, more=""):
    project.write({"rsis.toml": TOML + more})
    project.commit("baseline", {"run.sh": TIMED, "base": "1000\n"})
    project.run("start")


@pytest.mark.parametrize(
    ("output", "value"),
    [("epoch 3, loss 1e-3\n", 0.001), ("\x1b[1m1,234.5s\x1b[0m", 1234.5), ("gain=-.5 on v2", -0.5)],
)
def test_the_last_number_is_the_value(output, value):
    assert last_number(output, None) == value


@pytest.mark.parametrize("output", ["", "done", "epoch 3, loss NaN"])
def test_a_run_that_diverged_or_said_nothing_has_no_value(output):
    assert math.isnan(last_number(output, None))


@pytest.mark.slow
def test_a_gain_of_one_percent_goes_from_a_run_to_the_holdout_and_a_new_campaign(project):
    started(project, '[proposer]\nkind = "edits"\n')
    project.write({"edits/1/base": "990\n"})
    assert 1000 <= project.json("run")["suites"]["speed"]["mean"] <= 1009

    (kept,) = project.json("loop", "--rounds", 1)["rounds"]

    values = kept["values"]["speed"]
    assert (kept["verdict"], values["self_reported"]) == ("keep", True) and kept["trials"] <= 20
    assert values["incumbent"] - values["candidate"] == pytest.approx(10)
    table = project.json("eval", "H0", "last_kept", "--split", "train")
    assert table["arms"][1]["suites"]["speed"]["lift"] == -10
    project.run("freeze")
    assert "lower is better · self-reported" in project.run("holdout", "--once").stdout
    project.run("report", "-o", "report.html")
    assert "the mean went from 1,00" in (project.root / "report.html").read_text()
    assert project.json("start", "--new")["suites"]["speed"]["holdout"] == 20
    assert project.json("verify")["ok"]


@pytest.mark.parametrize("script", ["echo nan", pytest.param("echo 1; exit 1", marks=pytest.mark.slow)])
def test_no_number_loses_its_pair(project, script):
    started(project)
    project.commit("break it", {"run.sh": script})

    judged = project.json("judge")

    assert (judged["verdict"], judged["figures"]["lost"]) == ("discard", judged["figures"]["pairs"])
    assert judged["values"]["speed"]["candidate"] is None


@pytest.mark.slow
def test_a_cache_that_the_first_run_of_a_pair_warms_is_no_gain(project, tmp_path):
    started(project, "[gate]\ncap = 30\n")
    cached = f"mkdir {tmp_path}/seen-$RSIS_SEED 2>/dev/null && echo 20 || echo 10\n"
    project.commit("use a cache", {"run.sh": cached})
    project.run("start", "--new", "HEAD")
    project.commit("only a comment", {"run.sh": cached + "# as before\n"})

    judged = project.json("judge", "--jobs", 1)

    assert judged["verdict"] == "discard" and judged["figures"]["won"] and judged["figures"]["lost"]


@pytest.mark.slow
def test_compare_needs_no_tasks(project):
    project.write({"a/run.sh": TIMED, "a/base": "5\n", "b/run.sh": TIMED, "b/base": "6\n"})

    shown = project.run("compare", "a", "b", "--run", ". ./run.sh", "--goal", "higher").stdout

    assert shown.startswith("KEEP") and "higher is better" in shown


@pytest.mark.slow
@pytest.mark.parametrize(
    ("more", "cause"),
    [("range = [9, 0]", "leave out `range`"), ('[gate]\npolicy = "paired"', "takes no suite with a `goal`")],
)
def test_what_cannot_go_with_a_goal_is_refused(project, more, cause):
    project.write({"rsis.toml": TOML + more, "harness/run.sh": TIMED})
    assert cause in project.error("plan", code=2)["message"]
