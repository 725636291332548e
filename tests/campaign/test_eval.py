import pytest

from support.cli import counting_files
from support.metered import MeteredProject
from support.model_server import ModelServer
from support.viewer import viewing


def two_harnesses(project, more=""):
    """Validation has the tasks 10 to 29. The first harness passes 5 of them, and the second 15."""
    ids = {"train": range(10), "validation": range(10, 30), "holdout": range(30, 40)}
    split = ", ".join(f"{name} = {[f't{n}' for n in own]}" for name, own in ids.items())
    project.write(counting_files(tasks=40, more=f"split = {{ {split} }}\n{more}"))
    return project.commit("baseline"), project.commit("know more", {"knows": "25\n"})


def test_it_measures_each_harness_and_decides_nothing(project):
    old, new = two_harnesses(project)
    project.run("start", old)

    table = project.json("eval", old, new, "--repeats", 2)

    first, second = table["arms"]
    assert (list(table), list(first)) == (["arms"], ["commit", "model", "usd", "suites"])
    assert (first["commit"], second["commit"]) == (old, new)
    before, after = first["suites"]["count"], second["suites"]["count"]
    assert list(before) == ["mean", "interval", "trials"]
    assert (before["mean"], after["mean"], after["lift"], after["trials"]) == (0.25, 0.75, 0.5, 40)
    assert after["lift_interval"] == pytest.approx([0.248, 0.752], abs=0.001)  # 20 tasks, and not 40
    assert project.json("eval", new)["arms"][0]["suites"]["count"]["trials"] == 20
    status = project.json("status")
    assert (status["trials"], status["refs"]["last_kept"], status["rounds"]) == (80, old, 0)
    assert project.json("verify")["ok"]
    assert project.run("eval", "--split", "holdout", code=2)


@pytest.mark.slow
def test_it_stops_at_the_budget_and_carries_on_before_any_campaign(project):
    old, new = two_harnesses(project, "[budget]\ntrials = 30")

    stopped = project.json("eval", old, new, code=None)

    assert stopped["error"]["kind"] == "budget"
    assert [arm["suites"]["count"]["trials"] for arm in stopped["arms"]] == [20, 10]
    project.edit("rsis.toml", "trials = 30", "trials = 1000")
    assert "+0.50" in project.run("eval", old, new).stdout
    assert project.json("status")["trials"] == 40
    project.run("gc")
    project.run("start")
    assert project.json("verify")["ok"]
    with viewing(project) as viewer:
        text = viewer.get("runs").text
    assert "Harnesses, on validation" in text and "+0.25 to +0.75" in text


@pytest.mark.slow
def test_each_model_is_called_and_the_campaigns_own_stays_pinned(tmp_path):
    def answer(request):
        return request.last.split()[0] if request.body["model"] == "large" else "many"

    with ModelServer(answer) as server:
        project = MeteredProject(tmp_path / "experiment", tmp_path / "home").set_up(server, hidden=4)
        project.run("start")
        own, large = project.json("eval", "--model", server.name, "--model", "openai/large")["arms"]

    assert (own["model"], own["usd"]) == (server.name, pytest.approx(float(server.usd) / 2))
    assert (large["model"], large["usd"], large["suites"]["count"]["lift"]) == ("openai/large", None, 1)
    assert project.json("verify")["ok"]


def test_a_comparison_takes_the_incumbents_stored_trials_only_when_asked(project):
    old, new = two_harnesses(project)
    project.run("start", old)
    project.run("eval", old, "--repeats", 4)
    assert "only whether" in project.error("judge", "--reuse", "--no-worse", code=2)["message"]

    judged = project.json("judge", new, "--reuse", "--jobs", 1)

    assert (judged["verdict"], judged["stored_incumbent"]) == ("keep", True)
    assert judged["ran"] == judged["figures"]["pairs"] + 2  # the candidate's, and the check for drift
    assert "against stored trials" in project.run("judge").stdout
    assert project.json("verify")["ok"]


@pytest.mark.slow
def test_a_model_that_has_improved_is_not_taken_for_a_gain(project, tmp_path):
    (model := tmp_path / "model").write_text("0\n")
    project.write(counting_files(tasks=40))
    project.edit("harness/answer.sh", "<knows", f"<{model}")
    project.commit("baseline")
    project.run("start")
    project.run("eval", "--repeats", 4)
    model.write_text("40\n")
    project.commit("a useless edit", {"notes": "none\n"})

    judged = project.json("judge", "--reuse")

    assert (judged["verdict"], judged["figures"]["afresh"], judged["figures"]["won"]) == ("discard", 1, 0)
    assert project.json("verify")["ok"]
