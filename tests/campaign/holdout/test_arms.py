import pytest
from msgspec.structs import replace

from rsistore.errors import Refused
from rsistore.experiment.handle import Experiment
from rsistore.records.analyses import Hybrid
from rsistore.records.events import Frozen
from rsistore.rules import protocol
from support.analyses import begun, keep, measured

pytestmark = pytest.mark.slow

THREE_WAYS = {"apples": ("train", "validation", "holdout")}


def test_every_checkpoint_runs_and_a_better_one_is_not_selected(project):
    begun(project, "known", {"a.sh": "known=15\n"})
    commits = [keep(project, {"a.sh": f"known={known}\n"}) for known in (60, 0, 30)]

    report = measured(project)

    checkpoints = report["analyses"]["checkpoints"]
    assert [one["suites"]["apples"]["candidate"] for one in checkpoints] == [0.25, 1, 0, 0.5]
    assert [one["commit"] for one in checkpoints[1:]] == commits
    assert checkpoints[-1]["suites"] == report["suites"] and report["selected"] == commits[-1]
    assert "no KEEP rests on a measurement" in report["caveats"][0]
    assert project.error("freeze", "--no-checkpoints", code=3)["kind"] == "holdout_spent"


def test_an_arm_is_not_taken_for_the_candidate_when_the_search_came_back_to_h0(project):
    begun(project, "known", {"a.sh": "known=15\n"})
    for known in (60, 15):
        keep(project, {"a.sh": f"known={known}\n"})

    report = measured(project)

    assert report["suites"]["apples"]["lift"] == 0 and report["selected"] == report["baseline"]
    assert report["analyses"]["checkpoints"][1]["suites"]["apples"]["lift"] == 0.75


def test_the_frontier_is_run_with_the_baseline(project):
    begun(project, "known", {"a.sh": "known=15 # long enough\n"}, suites=THREE_WAYS, policy="frontier")
    best = keep(project, {"a.sh": "known=45 # with the longest remark\n"})
    edits = {"small": "known=30\n", "dominated": "known=21 # longer\n"}
    commits = {}
    for name, text in edits.items():
        commits[name] = project.commit(name, {"a.sh": text})
        project.run("judge")

    report = measured(project)

    finalists = report["analyses"]["finalists"]
    assert [one["commit"] for one in finalists] == [report["baseline"], best, commits["small"]]
    assert [one["on_frontier"] for one in finalists] == [False, True, True]
    assert [one["suites"]["apples"]["candidate"] for one in finalists] == [0.25, 0.75, 0.5]


def test_the_control_shows_a_gain_that_retrying_h0_would_give(project):
    files = {"a.txt": "known=$((RSIS_SEED % 2 * 60))\n"}
    begun(
        project,
        "known",
        files,
        suites=THREE_WAYS,
        policy="bounded",
        deterministic=False,
        more='cost = "size"',
    )
    keep(project, {"a.txt": "known=60\n"})
    searched = project.json("status")["trials"]

    report = measured(project, "--control")

    control = report["analyses"]["control"]["apples"]
    assert report["trials"] == 2 * 20 + searched and control["attempts"] == 1 + searched // 20
    assert control["once"] == report["suites"]["apples"] and control["once"]["finding"] == "gain"
    assert control["best"]["baseline"] > control["mean"] and control["best"]["finding"] == "inconclusive"
    assert report["selected"] == report["candidate"]


def test_the_search_leaves_the_checkpoints_their_trials(project):
    more = "repeats = 1\n[budget]\ntrials = 170\n[holdout]\nrepeats = 1\n[proposer]\nkind = 'edits'"
    project.write({f"edits/{n}/a.sh": f"known={15 + 9 * n}\n" for n in range(1, 5)})
    begun(project, "known", {"a.sh": "known=15\n"}, suites=THREE_WAYS, policy="three-repeat", more=more)

    project.run("loop", code=4)

    assert len(measured(project)["analyses"]["checkpoints"]) > 2
    assert project.json("status")["trials"] <= 170


def test_the_rules_refuse_arms_that_are_not_what_they_claim(project):
    begun(project, "a + b", {"a.sh": "a=0\n", "b.sh": "b=0\n"})
    for name in "ab":
        keep(project, {f"{name}.sh": f"{name}=30\n"})
    project.run("freeze", "--attribution")
    with Experiment(project.root, project.home, {}).writing() as ledger:
        campaign = protocol.frozen(ledger.state)
        true, (first, second, _) = campaign.analyses, campaign.analyses.hybrids
        swapped = (Hybrid(first.modules, second.arm), Hybrid(second.modules, first.arm))
        lies = {
            "the checkpoints": replace(true, checkpoints=true.checkpoints[::-1]),
            "the finalists": replace(true, finalists=(0, 1)),
            "a hybrid's tree": replace(true, hybrids=swapped),
            "the modules' files": replace(true, modules={"a.sh": ("a.sh",), "b.sh": ()}),
            "the arms of the analyses": replace(true, hybrids=(), modules={}),
            "a control within": replace(true, control_trials=10_000),
        }
        sign_off = protocol.sign_off(campaign, "frozen_candidate", campaign.last_kept)

        for cause, lie in lies.items():
            with pytest.raises(Refused, match=cause):
                ledger.append(Frozen(sign_off, campaign.arms, lie))
        ledger.append(Frozen(sign_off, campaign.arms, true))
