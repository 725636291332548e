"""Budgets, through the real command, against a server that keeps its own bill."""

import signal
import threading
from decimal import Decimal

import pytest

from rsistore.records.settings import Price
from support.gateway import wait_until
from support.metered import counts
from support.model_server import Hang, Say

pytestmark = pytest.mark.slow

# Input is free and each reply is as long as it may be, so a call costs exactly its worst case of $0.01.
A_CENT = {"max_tokens": 1}
SMALL = "[gate]\ncap = 30\n[holdout]\nrepeats = 1"


@pytest.fixture
def priced(server):
    server.price = Price(Decimal(0), Decimal(10_000))
    server.script = lambda request: Say(counts(request), delay=0.05)
    return server


def cents(server):
    return round(server.usd * 100)


def test_eight_workers_never_pass_the_cap_and_amend_carries_on(project, priced):
    project.set_up(priced, model=A_CENT, hidden=4, more=SMALL).budget(usd=0.15).run("start")
    project.improve()
    stopped = project.json("judge", "-j", 8, code=4)
    assert (stopped["verdict"], stopped["decision"], stopped["error"]["kind"]) == (
        "undecided",
        None,
        "budget",
    )
    assert "$0.08 set aside for the holdout" in stopped["error"]["message"]
    status, paid = project.json("status"), cents(priced)
    assert 7 <= paid <= 15
    assert (status["trials"], round(status["spent"]["usd"] * 100)) == (paid, paid)
    assert status["left"]["usd"] == pytest.approx(0.15 - paid / 100)

    project.budget(usd=1)
    assert "only after `rsis amend`" in project.run("judge", "-j", 8, code=4).stderr
    assert cents(priced) == paid
    project.run("amend")
    assert project.json("judge", "-j", 8)["verdict"] == "keep"
    assert project.outcomes().count("scored") == len(priced.requests), "no paid trial ran twice"
    assert project.json("verify")["ok"]


def test_the_cap_holds_across_kills(project, priced):
    project.set_up(priced, model=A_CENT, train=40).budget(usd=0.3)
    project.run("plan", "--pilot", 2)
    for billed in (10, 18):
        priced.queue(*[Say("0", delay=600)] * 8)  # billed at once, and never answered
        with project.spawn("run", "-j", 8) as running:
            wait_until(lambda billed=billed: cents(priced) == billed, 300)
            running.kill()
        spent = project.json("status")["spent"]
        assert (round(spent["usd"] * 100), spent["unsettled_calls"]) == (billed, billed - 2)
    assert project.error("run", "-j", 8, code=4)["kind"] == "budget"
    assert cents(priced) == 30
    assert project.json("verify")["ok"]


def test_forty_workers_start_only_the_trials_that_a_small_budget_lets_finish(project, priced):
    run = 'task=$(cat); for turn in 1 2 3 4; do ask "$task" >/dev/null; done; ask "$task"'
    project.set_up(priced, model=A_CENT, train=40, run=run).budget(usd=0.33)
    assert "a trial of about $0.05" in project.error("run", "-j", 40, code=4)["message"]
    assert (project.outcomes().count("scored"), cents(priced)) == (6, 30)


def test_the_holdouts_share_is_left_for_it(project, priced):
    project.set_up(priced, model=A_CENT, train=30, hidden=4, more=SMALL).budget(usd=0.7)
    assert project.json("plan", "--pilot", 2)["holdout"]["usd"] == pytest.approx(0.08)
    assert project.json("start")["set_aside"]["usd"] == pytest.approx(0.08)
    project.improve()
    project.run("judge")
    assert "set aside for the holdout" in project.error("run", "--repeats", 9, "-j", 8, code=4)["message"]
    assert cents(priced) == 62
    project.run("freeze")
    assert project.json("holdout", "--once", "-j", 8)["trials"] == 8
    assert cents(priced) == 70


def test_worst_cases_that_a_kill_left_do_not_inflate_the_holdouts_share(project, server):
    project.set_up(server, train=3, more=SMALL).budget(usd=0.1).run("start")
    server.queue(counts, Hang())
    with project.spawn("run", "-j", 1) as running:
        wait_until(lambda: len(server.requests) == 2, 300)
        running.kill()
    assert project.json("status")["spent"]["usd"] > 100 * server.usd
    assert project.json("run")["ran"] == 2


def test_a_pilot_measures_the_price_and_start_refuses_what_cannot_be_paid_for(project, priced):
    project.set_up(priced, model=A_CENT).budget(usd=2)
    assert project.json("plan")["comparison"]["usd"] is None
    plan = project.json("plan", "--pilot", 3)
    assert len(priced.requests) == plan["measured_trials"] == 3
    assert plan["comparison"]["usd"] == pytest.approx(plan["comparison"]["trials"] / 100)
    assert plan["holdout"]["tokens"] == plan["holdout"]["trials"] * priced.tokens / 3

    assert "$0.97" in project.budget(usd=1).error("start", code=2)["message"]
    assert project.json("status")["plan"] is None
    assert "the budget pays for 38 pairs" in project.budget(usd=2).run("start").stderr


@pytest.mark.parametrize("started", [False, True], ids=["before start", "in a campaign"])
def test_a_budget_of_tokens_holds(project, server, started):
    server.price, server.script = None, "word " * 2000
    project.set_up(server, model={"max_tokens": 2000}, train=30, hidden=1, more=SMALL).budget(tokens=25_000)
    if started:
        project.run("start")
    assert "budget.tokens" in project.error("run", "-j", 8, code=4)["hint"]
    status = project.json("status")
    assert 18_000 < server.tokens == status["spent"]["tokens"] <= 25_000
    assert (status["spent"]["usd"], status["left"]["tokens"]) == (None, 25_000 - server.tokens)


def test_a_budget_of_trials_holds_before_start_and_counts_in_the_campaign(project, server):
    project.set_up(server, train=30, hidden=1, more="[gate]\ncap = 5\n[holdout]\nrepeats = 1").budget(
        trials=5
    )
    assert "budget.trials" in project.error("plan", "--pilot", 20, "-j", 8, code=4)["hint"]
    assert len(server.requests) == 5
    project.budget(trials=17).run("start")
    project.run("run", "-j", 8, code=4)
    assert len(server.requests) == 17 - 2
    assert project.json("status")["left"]["trials"] == 2


def test_the_end_of_the_hours_interrupts_a_trial_and_the_time_stays_spent(project, server):
    project.set_up(server, run="sleep 600", harness="timeout = 900").budget(hours=0.001)
    assert "budget.hours" in project.error("run", code=4)["hint"]
    assert set(project.outcomes()) <= {"interrupted"}
    assert project.json("status")["left"]["hours"] == 0


def test_harness_verifier_and_proposer_draw_on_one_budget(project, priced):
    priced.script = lambda request: '{"reward":0}' if "You grade" in request.text else "no"
    model = "model = { " + ", ".join(priced.toml(**A_CENT).splitlines()) + " }"
    more = f'verifier = {{ {model}, rubric = "Right?" }}\n[proposer]\n{model}\n{SMALL}'
    project.set_up(priced, model=A_CENT, hidden=1, harness='editable = ["prompt.md"]', more=more)
    project.budget(usd=0.11).run("start")
    assert project.json("loop", "--rounds", 10, code=4)["stopped"] == "budget"
    asked = [request.text.split()[1:3] for request in priced.requests]
    assert (asked.count(["grade", "the"]), asked.count(["improve", "an"]), cents(priced)) == (2, 2, 6)
    assert project.json("status")["spent"]["usd"] == pytest.approx(0.06)


def test_a_priced_model_has_thirty_dollars_and_a_lower_limit_holds_at_once(project, server):
    project.set_up(server)
    assert project.json("status")["left"]["usd"] == 30
    project.run("start")
    project.budget(usd=0.001)
    assert project.json("status")["left"]["usd"] == 0.001
    error = project.error("run", code=4)
    assert "a call that may take $0.008" in error["message"]
    assert "max_tokens" in error["hint"]
    assert not server.requests


def test_a_call_that_the_budget_cannot_bound_is_named_once(project, server):
    assert project.set_up(server).run("run").stderr.count("the budget may be passed") == 1


def test_dollars_cannot_be_held_without_a_price(project, server):
    server.price = None
    error = project.set_up(server).budget(usd=5).error("run", code=2)
    assert "no known price" in error["message"]
    assert not server.requests


def test_ctrl_c_does_not_wait_for_the_verifiers_model(project, server):
    grading = threading.Event()
    server.script = lambda request: (grading.set() or Hang()) if "You grade" in request.text else "0"
    project.set_up(server, train=1, more=f'verifier = {{ model = "{server.name}", rubric = "Right?" }}')
    with project.spawn("run") as running:
        assert grading.wait(300)
        running.send_signal(signal.SIGINT)
        assert running.wait(60) == 4
    assert project.outcomes() == ["ungraded"]
