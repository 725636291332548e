import pytest

from rsis.templates import TEMPLATES
from rsis.templates.protocols import PROTOCOLS
from support.browser import chromium, click_through_to_a_trial
from support.loops import outcomes

pytestmark = pytest.mark.slow

ROUNDS = {
    "noise-band": [("discard", "within_noise"), ("keep", "above_band"), ("discard", "regression")],
    "three-repeat": [("discard", "within_epsilon"), ("keep", "above_epsilon"), ("discard", "within_epsilon")],
    "self-judged": [("keep", "unmeasured"), ("discard", "self_rejected"), ("keep", "unmeasured")],
    "frontier": [("keep", "highest"), ("keep", "highest")],
}


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.mark.parametrize("protocol", ROUNDS)
def test_a_demo_runs_through_the_holdout_and_verifies(browser, project, protocol):
    toured = project.json("demo", "--protocol", protocol, ".")

    assert outcomes(toured) == ROUNDS[protocol]
    assert toured["holdout"]["suites"]["durations"]["finding"] == "gain"
    assert toured["second_holdout"] and project.json("verify")["ok"]
    click_through_to_a_trial(browser, project)


def test_bounded_shows_its_four_cases(browser, project):
    composed = project.json("demo", "--protocol", "bounded", ".")
    cheaper, clashing, regressing = composed["cases"]

    assert outcomes(composed) == [("keep", "confirmed")]
    assert composed["holdout"]["selected"] == composed["rounds"][0]["candidate"]
    changed = project.run("diff", "H0", "selected").stdout
    assert "+four 4" in changed and "+hrs 60" in changed
    assert outcomes(cheaper) == [("discard", "worse")]
    assert cheaper["rounds"][0]["figures"]["cost_1"] < cheaper["rounds"][0]["figures"]["cost_0"]
    assert outcomes(clashing) == [("discard", "regressed_on_rerun")]
    assert outcomes(regressing) == [("keep", "confirmed")]
    assert regressing["holdout"]["selected"] == regressing["holdout"]["baseline"]
    assert all(toured["verify"]["ok"] for toured in (composed, *composed["cases"]))
    click_through_to_a_trial(browser, project)


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_init_gives_a_set_up_whose_loop_runs(project, protocol):
    project.run("init", "--protocol", protocol)
    header, *rows = (project.root / "tasks.csv").read_text().splitlines(keepends=True)
    project.write({"tasks.csv": header + "".join(rows[:30])})
    project.edit("rsis.toml", "python3 classify.py", "python3 -IS classify.py").commit("baseline")
    assert project.json("plan")["policy"] == protocol
    project.run("start")

    (first,) = project.json("loop", "--rounds", 1)["rounds"]

    assert first["decision"] and project.json("verify")["ok"]


@pytest.mark.parametrize("template", sorted(TEMPLATES.keys() - {"classify", "terminal"}))
def test_init_sets_up_a_model_template_for_noise_band(project, template):
    project.run("init", "--template", template, "--protocol", "noise-band")

    assert project.json("plan")["policy"] == "noise-band"
