import pytest

from rsistore.gates.registry import policies
from support.cli import counting_files


def no_keep_warnings(plan):
    return [text for text in plan["warnings"] if text.startswith("no KEEP is possible")]


def test_plan_lists_every_policy_for_these_tasks_and_this_budget(project):
    project.write(counting_files(more='[gate]\npolicy = "explore"\nalpha = 0.1\n[budget]\ntrials = 2000'))
    plan = project.json("plan")
    yours, *others = plan["policies"]
    assert (yours["policy"], yours["chosen"], yours["bound"]) == ("explore", True, 0.1)
    simulated = {name for name, policy in policies().items() if policy.reads_only_scores}
    assert {other["policy"] for other in others} == simulated - {"explore"}
    assert plan["trials_for_comparisons"] == 2000 - plan["holdout"]["trials"]
    assert yours["rounds"] == pytest.approx(plan["trials_for_comparisons"] / yours["useless_trials"], abs=1)
    assert not no_keep_warnings(plan)


@pytest.mark.parametrize(
    ("more", "knows", "cause"),
    [
        ("[gate]\ncap = 4", 15, "raise `gate.cap`"),
        ("[budget]\ntrials = 90", 15, "trials that the budget leaves"),
        pytest.param("", 60, "if the baseline scores 1.00", marks=pytest.mark.slow),
    ],
)
def test_plan_says_why_no_keep_is_possible(project, more, knows, cause):
    project.write(counting_files(knows=knows, more=more))
    project.commit("baseline")
    printed = project.run("plan", *["--pilot", 20] * (knows == 60)).stdout.splitlines()
    assert "never" in next(line for line in printed if "(yours)" in line)
    (warning,) = (line for line in printed if "no KEEP is possible" in line)
    assert cause in warning
    assert any("the gate keeps nothing" in line for line in printed) == ("cap" in more)


def test_plan_promises_no_gain_on_two_holdout_tasks(project):
    project.write(
        counting_files(more='split = { train = ["t0"], validation = ["t1"], holdout = ["t2", "t3"] }')
    )
    assert "no gain, however large: a suite needs at least 4" in project.run("plan").stdout
