"""Forged reuse of an earlier plan's trials."""

from msgspec import UNSET
from msgspec.structs import replace

from rsistore.gates.base import spec_of
from rsistore.gates.sweep import Sweep
from rsistore.records.base import ONE
from rsistore.records.events import HoldoutOpened, Recorded
from rsistore.records.plans import HOLDOUT, JUDGE, RUN, Stage
from rsistore.records.settings import HarnessSettings, ModelSettings
from rsistore.records.trials import Fault, Receipt, Slot
from rsistore.rules.protocol import sign_off
from rsistore.rules.reuse import reusing
from support.ledgers import HandLedger, refused

DETERMINISTIC = HarnessSettings("true", deterministic=True)


def ran(ledger, question=None, **changes):
    ledger.add(batch := ledger.recorded(question or ledger.ask(RUN, ledger.h0), **changes))
    return batch.receipts[0]


def reused(ledger, question, source, at=None, **changes):
    view = ledger.view(question)
    receipt = reusing(view, at or Slot(0, 0, next(iter(view.tasks))), source, ledger.objects)
    return Recorded((ledger.put(replace(receipt, **changes)),), 0)


def run_in_campaign(ledger, **settings):
    ledger.start(**settings)
    return ledger.ask(RUN, ledger.h0)


def judged_twice(ledger, **settings):
    """A trial of one campaign's comparison, and the same comparison in the next campaign."""
    candidate = ledger.commit(prompt="better")
    ledger.start(**settings)
    source = ran(ledger, ledger.ask(JUDGE, ledger.h0, candidate))
    ledger.start(**settings)
    return ledger.ask(JUDGE, ledger.h0, candidate), source


def test_sound_reuse_verifies_and_counts_as_no_trial(tmp_path):
    ledger = HandLedger()
    source = ran(ledger)
    ledger.add(reused(ledger, run_in_campaign(ledger), source))
    assert ledger.state.summary.spent.trials == 1
    ledger.add(reused(ledger, *judged_twice(ledger, harness=DETERMINISTIC)))
    assert ledger.problems(tmp_path / "pack") == []


@refused("reused trial, as it was recorded")
def test_a_trial_that_was_never_recorded(ledger):
    source = ledger.receipt(ledger.ask(RUN, ledger.h0))
    return reused(ledger, run_in_campaign(ledger), source)


@refused("cannot bias a verdict")
def test_a_noisy_harness_in_a_comparison(ledger):
    return reused(ledger, *judged_twice(ledger))


@refused("cannot bias a verdict")
def test_a_gate_that_reads_more_than_scores(ledger):
    return reused(ledger, *judged_twice(ledger, harness=DETERMINISTIC, protocol="cheaper"))


@refused("cannot bias a verdict")
def test_a_run_whose_trials_such_a_gate_would_read(ledger):
    settings = {"harness": DETERMINISTIC, "protocol": "cheaper"}
    source = ran(ledger, run_in_campaign(ledger, **settings))
    stages = {"screen": Stage(spec_of(Sweep()), ("train",))}
    return reused(ledger, run_in_campaign(ledger, stages=stages, **settings), source)


@refused("cannot bias a verdict", implied_by="reuse of the same trial")
def test_a_second_look_at_the_holdout(ledger):
    settings = {"harness": DETERMINISTIC, "sealing": {"reuse": "again"}}

    def opened(look):
        ledger.start(**settings)
        ledger.add(ledger.frozen())
        question = ledger.question(HOLDOUT, ledger.h0)
        ledger.add(HoldoutOpened(sign_off(ledger.campaign, "holdout_consumed", question), look))
        return question

    source = ran(ledger, opened(1))
    return reused(ledger, opened(2), source)


@refused("reuse of the same trial")
def test_a_spent_holdouts_output_in_a_run(ledger):
    ledger.open_holdout()
    source = ran(ledger, ledger.campaign.holdout_consumed)
    return reused(ledger, run_in_campaign(ledger, train="c", holdout="d"), source)


@refused("reuse of the same trial")
def test_another_model(ledger):
    source = ran(ledger)
    return reused(ledger, run_in_campaign(ledger, model=ModelSettings("other")), source)


@refused("reuse of the same trial")
def test_another_harness(ledger):
    source = ran(ledger, ledger.ask(RUN, ledger.commit(prompt="other")))
    return reused(ledger, run_in_campaign(ledger), source, tree=ledger.h0.tree)


@refused("reuse of the same trial")
def test_another_input_under_the_same_id(ledger):
    source = ran(ledger)
    return reused(ledger, run_in_campaign(ledger, train=(ledger.task("z", "a"),)), source)


@refused("reuse of the same trial")
def test_one_output_for_a_second_draw(ledger):
    source = ran(ledger)
    return reused(ledger, run_in_campaign(ledger), source, Slot(0, 1, "suite/a"))


@refused("reuse of a finished trial")
def test_an_outage(ledger):
    source = ran(ledger, reward=None, faults=(Fault("provider", "down"),))
    return reused(ledger, run_in_campaign(ledger), source)


@refused("faithful copy")
def test_another_output(ledger):
    source = ran(ledger)
    return reused(ledger, run_in_campaign(ledger), source, output=ledger.objects.put_bytes(b"42"))


@refused("faithful copy")
def test_flags_that_were_dropped(ledger):
    source = ran(ledger, flags=("suite/b",))
    return reused(ledger, run_in_campaign(ledger), source, flags=())


@refused("account of the harness's run")
def test_a_grade_that_hides_the_reuse(ledger):
    source = ran(ledger)
    ledger.add(batch := reused(ledger, question := run_in_campaign(ledger), source))
    first = ledger.objects.get(batch.receipts[0], Receipt)
    seed = ledger.view(question).seed(first.slot)
    graded = replace(first, grades=batch.receipts[0], ungraded=UNSET, reward=ONE, reuses=UNSET, seed=seed)
    return Recorded((ledger.put(graded),), 0)
