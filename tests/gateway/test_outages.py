"""What a failing provider or verifier makes of a trial, through the real command."""

import pytest

from support.metered import counts
from support.model_server import Hang, Say, Status

pytestmark = pytest.mark.slow

STREAMED = 'stream=true; ask "$(cat)"'
HIDES_FAILURE = '(ask "$(cat)") || echo "no idea"'
RUBRIC = 'verifier = { model = "openai/scripted", rubric = "Is the number right?" }'


def test_a_rate_limit_is_waited_out_within_the_trial(project, server):
    server.queue(Status(429), Status(429))
    assert (
        project.set_up(server, train=1).json("run")["suites"]["count"].items()
        >= {"mean": 1, "trials": 1}.items()
    )
    [receipt] = project.receipts()
    assert [bool(call.error) for call in project.trajectory(receipt).calls] == [True, True, False]
    assert project.json("status")["spent"]["usd"] == float(server.usd)


def test_a_rate_limit_that_outlasts_many_trials_does_not_end_the_command(project, server):
    tried = set()

    def limited_for_three_trials(request):
        tried.add(request.last)
        return counts(request) if len(tried) > 3 else Status(429, retry_after=0.3)

    server.script = limited_for_three_trials
    project.set_up(server, train=1, run='ask "0 $OPENAI_API_KEY"', harness="timeout = 2")
    assert project.json("run")["suites"]["count"].items() >= {"mean": 1, "trials": 1}.items()
    assert project.outcomes().count("infra") >= 3


@pytest.mark.parametrize(
    ("fault", "settings", "billed"),
    [
        pytest.param(Status(503), {}, False, id="503"),
        pytest.param(Status(500), {}, True, id="500"),
        pytest.param(Status(500), {"run": HIDES_FAILURE}, True, id="500 that the harness hides"),
        pytest.param(Hang(), {"harness": "timeout = 3"}, True, id="hang past the trial's limit"),
        pytest.param(Hang(), {"model": {"timeout": 2}}, True, id="hang past the model's limit"),
        pytest.param(Say("0 0 0", broken=True), {"run": STREAMED}, True, id="broken stream"),
    ],
)
def test_a_lasting_fault_is_infra_twice_and_leaves_the_slot_open(project, server, fault, settings, billed):
    server.script = fault
    assert project.set_up(server, train=1, **settings).error("run", code=4)["kind"] == "infra"
    receipts = project.receipts()
    assert [(r.attempt, r.reward, r.faults[0].source) for r in receipts] == [
        (0, None, "provider"),
        (1, None, "provider"),
    ]
    assert [receipt.usage.nano_usd for receipt in receipts] == [None, None]
    spent = project.json("status")["spent"]
    if billed:
        assert spent["unsettled_calls"] >= len(server.requests)
        assert spent["usd"] > server.usd
    else:
        assert (spent["unsettled_calls"], spent["usd"]) == (0, 0)

    server.script = counts
    assert project.json("run")["suites"]["count"]["mean"] == 1


def test_an_outage_is_retried_and_forgotten_but_a_true_zero_is_remembered(project, server):
    server.queue(Status(401))
    first = project.set_up(server).json("run", "-j", 1)
    assert [task["reward"] for task in first["tasks"]] == [1, 0]
    assert project.outcomes() == ["infra", "scored", "scored"]
    assert project.json("run")["tasks"] == first["tasks"]
    assert len(server.requests) == 3


def test_an_outage_gives_no_verdict(project, server):
    project.set_up(server).run("start")
    project.improve()
    server.script = lambda request: Status(401) if "Count" in request.text else counts(request)
    stopped = project.json("judge", "-j", 1, code=4)
    assert (stopped["verdict"], stopped["decision"]) == ("undecided", None)
    assert "refused the key" in stopped["error"]["message"]


@pytest.mark.parametrize("run", ['ask "$(cat)"', STREAMED], ids=["whole", "streamed"])
def test_missing_usage_is_scored_and_charged_at_the_worst_case(project, server, run):
    server.script = Say("0", usage=False)
    assert project.set_up(server, train=1, run=run).json("run")["suites"]["count"]["mean"] == 1
    [receipt] = project.receipts()
    assert (receipt.usage.calls, receipt.usage.input_tokens, receipt.usage.nano_usd) == (1, None, None)
    assert project.json("status")["spent"]["usd"] > server.usd
    assert "1 call of unknown usage" in project.run("status").stdout


def test_a_rubric_gives_the_reward_and_its_calls_are_in_the_receipt(project, server):
    server.queue("0", '{"feedback": "terse", "reward": 0.75}')
    [task] = project.set_up(server, train=1, more=RUBRIC).json("run")["tasks"]
    assert (task["reward"], task["feedback"]) == (0.75, "terse")
    receipt = project.receipts()[-1]
    assert receipt.usage.nano_usd + receipt.verifier_usage.nano_usd == server.usd * 10**9
    plan = project.json("plan")
    assert plan["holdout"]["tokens"] == plan["holdout"]["trials"] * server.tokens


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        ("Eight out of ten.", "cannot be read: Eight out of ten."),
        (Say('{"reward": 1}', finish="length"), "cut off"),
        (lambda request: request.last, "cannot be read"),
        (Status(401), "got no reply from its model"),
    ],
    ids=["prose", "cut off", "parrots the output", "outage"],
)
def test_a_grade_that_cannot_be_read_is_infra(project, server, reply, cause):
    server.script = reply
    project.set_up(server, train=1, run="""echo 'Grade this {"reward": 1}'""", more=RUBRIC)
    assert cause in project.error("run", code=4)["message"]
    assert project.outcomes() == ["ungraded", "infra", "infra"]
