import os
import signal
import time
import tomllib

import pytest

import rsistore
from support.cli import counting_files
from support.functions import GOOD, POOR, QUICK, TASKS, count
from support.model_server import ModelServer

pytestmark = pytest.mark.filterwarnings("ignore:only . holdout tasks", "ignore:only .. holdout tasks")


def begin(folder="study", baseline=POOR, **changed):
    return rsistore.Experiment(
        folder, baseline, **{"run": count, "tasks": TASKS, "settings": QUICK} | changed
    )


def files_in(folder):
    return {
        path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and ".rsis" not in path.parts
    }


def test_a_script_that_is_run_again_pays_for_nothing_and_its_holdout_is_spent_for_the_command_too(here):
    def script():
        experiment = begin()
        verdicts = [experiment.judge({"knows": "1"}, "one"), experiment.judge(GOOD, "all")]
        return experiment, [judged.decision for judged in verdicts], experiment.holdout()

    experiment, decisions, report = script()
    assert (report.suites["main"].lift, experiment.files(), experiment.files("H0")) == (1, GOOD, POOR)
    found = experiment.verify()
    assert script()[1:] == (decisions, report)
    assert found.ok and experiment.verify().head == found.head

    here.write(counting_files() | {"tasks.jsonl": (here.root / "study/tasks.jsonl").read_bytes()})
    here.commit("baseline")
    assert here.error("start", code=3)["kind"] == "holdout_spent"
    experiment.run()  # which uses the train tasks, the last unseen ones
    with pytest.raises(rsistore.Refused, match="no unseen task"):
        begin("another").judge(GOOD)


def test_the_command_cannot_spend_the_holdout_on_functions_that_it_does_not_have(here):
    experiment = begin()
    experiment.judge(GOOD)
    here.run("-C", "study", "freeze")
    assert here.error("-C", "study", "holdout", "--once", code=3)["kind"] == "needs_function"
    assert experiment.holdout().suites["main"].finding == "gain"


def test_a_proposer_learns_from_train_alone_and_its_bug_uses_up_no_round(here):
    experiment, briefings = begin(), []

    async def propose(prompts, briefing):
        briefings.append(briefing)
        return [({"knows": "1"}, "a little"), GOOD, None][briefing.round - 1]

    with pytest.raises(ZeroDivisionError):
        experiment.loop(lambda prompts, briefing: 1 / 0)
    with pytest.warns(UserWarning, match="perfect score on train"):
        looped = experiment.loop(propose, rounds=5)
    assert ([ended.verdict for ended in looped.rounds], looped.stopped) == (["discard", "keep"], "exhausted")
    assert briefings[1].attempts == [("a little", "discard")]
    train = {row.input for row in experiment.run().tasks}
    assert {lesson.input for one in briefings for lesson in one.lessons} == train
    assert len(train) == experiment.plan().suites["main"].train


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:the cost of a trial")
@pytest.mark.parametrize("whose", ["proposer", "harness"])
def test_a_proposer_can_ask_a_model_and_the_budget_pays(here, monkeypatch, whose):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-for-the-scripted-model")
    with ModelServer("999") as server:
        model = {"model": tomllib.loads(server.toml())}
        experiment = begin(settings=QUICK | ({"proposer": model} if whose == "proposer" else model))
        looped = experiment.loop(lambda prompts, briefing: {"knows": briefing.ask("How far?")}, rounds=1)
    assert [request.last for request in server.requests] == ["How far?"]
    assert experiment.files() == GOOD
    assert looped.spent.usd == pytest.approx(float(server.usd))


def test_asking_with_no_model_says_where_to_name_one(here):
    with pytest.raises(rsistore.BadInput, match="asked a model") as raised:
        begin().loop(lambda prompts, briefing: {"knows": briefing.ask("How far?")})
    assert '"proposer"' in raised.value.hint


def test_supplied_edits_and_a_shared_witness_are_found_from_the_current_folder(here):
    here.write({"edits/all/knows": "999"})
    experiment = begin(settings={"proposer": {"kind": "edits"}, "holdout": {"witness": "team"}})
    experiment.loop(rounds=1)
    assert experiment.files() == GOOD
    assert (here.root / "team").is_dir()


def test_the_file_of_examples_is_in_the_harness_and_program_md_in_the_current_folder(here):
    here.write({"program.md": "Count."})
    begin(settings={"proposer": {"kind": "examples", "path": "shots.jsonl"}})
    written = tomllib.loads((here.root / "study/rsis.toml").read_text())["proposer"]
    assert (written["path"], written["program"]) == ("shots.jsonl", "../program.md")


def test_ctrl_c_reaches_a_proposer_that_is_at_work(here):
    def propose(prompts, briefing):
        os.kill(os.getpid(), signal.SIGINT)
        time.sleep(30)

    with pytest.raises(rsistore.Stopped, match="interrupted"):
        begin().loop(propose)


@pytest.mark.parametrize(
    ("changed", "cause"),
    [
        ({"baseline": GOOD}, "another baseline: knows differs"),
        ({"tasks": TASKS[1:]}, "was removed"),
        ({"run": lambda prompts, trial: "no"}, "harness.run"),
    ],
)
def test_other_arguments_for_a_started_experiment_are_refused_and_change_nothing(here, changed, cause):
    begin().judge(POOR)
    before = files_in(here.root)
    with pytest.raises(rsistore.Refused, match=cause):
        begin(**changed)
    assert files_in(here.root) == before


def test_a_bug_can_be_mended_before_the_plan_is_pinned(here):
    broken = begin(run=lambda prompts, trial: prompts["nose"])
    assert "KeyError: 'nose'" in broken.run().tasks[0].stderr
    assert begin().run(GOOD).suites["main"].mean == 1


def test_a_budget_may_change_after_the_plan_is_pinned(here):
    begin(settings={"budget": {"trials": 1000}}).judge(POOR)
    assert begin(settings={"budget": {"trials": 2000}}).plan().left.trials == 2000


def test_an_incumbent_function_whose_variable_was_edited_is_not_run_as_if_it_were_the_same(here):
    limit = 0

    def agent(trial):
        return trial.input.split()[0] if limit else "no"

    experiment = begin(baseline=agent, run=None)
    limit = 1
    with pytest.raises(rsistore.Refused, match="agent uses limit, which changed"):
        experiment.judge(agent)


def test_after_a_restart_the_holdout_stays_sealed_until_the_kept_function_is_given_again(here):
    poor, good = (lambda trial: "no"), (lambda trial: trial.input.split()[0])
    begin(baseline=poor, run=None).judge(good, "count")
    restarted = begin(baseline=poor, run=None)
    with pytest.raises(rsistore.Refused, match=r"\(count\) is a function that this process was not given"):
        restarted.holdout()
    assert restarted.judge(good, "count").recorded
    assert restarted.holdout().suites["main"].lift == 1


def test_a_holdout_is_not_spent_when_nothing_was_kept(here):
    experiment = begin()
    experiment.judge(POOR)
    with pytest.raises(rsistore.Refused, match="nothing was kept"):
        experiment.holdout()


def test_a_hand_written_experiment_is_opened_and_never_written_over(here):
    here.write(counting_files(knows=0)).commit("baseline")
    before = files_in(here.root)
    with pytest.raises(rsistore.BadInput, match="written by hand"):
        begin(".")
    with pytest.raises(rsistore.BadInput, match="not an empty folder"):
        begin("harness")
    with pytest.raises(rsistore.BadInput, match="no target"):
        begin("new", tasks=[{"input": "?"}])
    experiment = rsistore.Experiment.open()
    judged = experiment.judge(experiment.files() | {"knows": "99\n"})
    assert (judged.verdict, here.json("status")["refs"]["last_kept"]) == ("keep", judged.candidate)
    assert files_in(here.root) == before and not (here.root / "new").exists()
