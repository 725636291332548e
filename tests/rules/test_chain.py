"""Forged links of the chain, commits and starts. `refused` says how to add one."""

from msgspec.structs import replace

from rsistore.records.events import Amended, Attached, Committed, Rejected
from rsistore.records.plans import RUN
from support.ledgers import NOWHERE, TERMS, HandLedger, refused


def test_a_whole_campaign_with_no_forgery_verifies(tmp_path):
    ledger = HandLedger()
    ledger.finish()
    assert ledger.campaign.holdout_winner == ledger.h1.commit
    assert ledger.problems(tmp_path / "pack") == []


@refused("a known format")
def test_an_entry_of_no_format(ledger):
    return ledger.entry(Committed(ledger.h0.commit, True), format=0)


@refused("the entry's store")
def test_an_entry_of_another_store(ledger):
    return ledger.entry(Committed(ledger.h0.commit, True), store="another")


@refused("the entry's number")
def test_an_entry_that_skips_a_number(ledger):
    return ledger.entry(Committed(ledger.h0.commit, True), seq=ledger.state.summary.entries + 1)


@refused("the entry's parent")
def test_an_entry_that_follows_another_than_the_last(ledger):
    earlier = ledger.state.summary.tip
    ledger.commit(prompt="3")
    return ledger.entry(Committed(ledger.h0.commit, True), parents=(earlier,))


@refused("missing objects")
def test_an_entry_that_names_what_is_not_stored(ledger):
    return Rejected(ledger.h1.commit, "discard", "smoke", NOWHERE)


@refused("a ledger entry for commit")
def test_a_commit_whose_parent_was_never_committed(ledger):
    parent = ledger.harness(prompt="3")
    return Committed(ledger.harness((parent.commit,), prompt="4").commit, True)


@refused("a ledger entry for commit")
def test_files_attached_to_an_unknown_commit(ledger):
    return Attached(ledger.harness(prompt="3").commit, ledger.tree({"log": "text"}))


@refused("unsafe paths")
def test_attached_files_that_leave_their_folder(ledger):
    return Attached(ledger.h0.commit, ledger.tree({"../log": "text"}))


@refused("a ledger entry for commit")
def test_the_rejection_of_an_unknown_commit(ledger):
    return Rejected(ledger.harness(prompt="3").commit, "discard", "smoke", ledger.objects.put_bytes(b"why"))


@refused("no campaign has started")
def test_terms_amended_before_a_start(ledger):
    return Amended(TERMS)


@refused("a ledger entry for commit")
def test_a_start_from_an_unknown_baseline(ledger):
    return ledger.started(baseline=ledger.harness(prompt="3").commit)


@refused("the sign-off")
def test_a_start_that_moves_last_kept_elsewhere_than_the_baseline(ledger):
    event = ledger.started()
    return replace(event, sign_off=replace(event.sign_off, new=ledger.h1.commit))


@refused("the number of task names")
def test_a_plan_with_two_tasks_of_one_name(ledger):
    return ledger.started(train=(ledger.task("a"), ledger.task("d", name="a")))


@refused("distinct tasks")
def test_a_plan_that_seals_a_copy_of_a_train_task(ledger):
    return ledger.started(holdout=(ledger.task("a", name="copy"),))


@refused("groups that lie in several splits")
def test_a_plan_that_seals_a_task_of_a_train_tasks_group(ledger):
    trained, sealed = (replace(ledger.task(name), group="passage") for name in "ac")
    return ledger.started(train=(trained,), holdout=(sealed,))


@refused("were trained or selected on")
def test_a_plan_that_seals_a_task_that_was_trained_on(ledger):
    ledger.ask(RUN, ledger.h0)
    return ledger.started(train="c", holdout="a")


@refused("were in an earlier attempt")
def test_a_plan_that_seals_a_spent_task(ledger):
    ledger.finish()
    return ledger.started()
