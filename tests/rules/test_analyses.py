"""Freezes whose further arms are not what their analyses say."""

from rsistore.records.analyses import Hybrid, Source
from rsistore.records.plans import RUN
from rsistore.records.trials import Arm
from support.ledgers import NOWHERE, refused

SOURCE = Source("another", "store", NOWHERE, (), baseline_arm=0, candidate_arm=2)
MODULES = {"prompt": ("prompt",), "tools": ("tools",)}
PROMPT, TOOLS = Hybrid(("prompt",), None), Hybrid(("tools",), None)


@refused("a ledger entry for commit")
def test_an_arm_that_was_never_committed(ledger):
    ledger.keep()
    return ledger.frozen(ledger.harness(prompt="3"), sources=(SOURCE,))


@refused("an arm's tree")
def test_an_arm_that_runs_another_commits_tree(ledger):
    ledger.keep()
    return ledger.frozen(Arm(ledger.h0.commit, ledger.h2.tree), sources=(SOURCE,))


@refused("the number of distinct arms")
def test_a_second_chance_for_the_candidate(ledger):
    ledger.keep()
    return ledger.frozen(ledger.h1, sources=(SOURCE,))


@refused("the arms of the analyses")
def test_an_arm_that_no_analysis_names(ledger):
    ledger.keep()
    return ledger.frozen(ledger.h2)


@refused("the checkpoints")
def test_a_checkpoint_that_was_never_kept(ledger):
    ledger.keep()
    return ledger.frozen(ledger.h2, checkpoints=(0, 2, 1))


@refused("the finalists")
def test_a_finalist_that_was_never_scored(ledger):
    ledger.keep()
    return ledger.frozen(ledger.h2, finalists=(2,))


@refused("a control within the search's trials")
def test_a_control_with_more_trials_than_the_search_had(ledger):
    ledger.keep()
    return ledger.frozen(control_trials=ledger.state.summary.spent.trials + 1)


@refused("the modules' files")
def test_modules_that_leave_out_a_changed_file(ledger):
    ledger.keep()
    return ledger.frozen(modules={"prompt": ("prompt",)}, hybrids=(PROMPT,))


@refused("the modules that go back")
def test_a_module_with_no_hybrid(ledger):
    ledger.keep()
    return ledger.frozen(modules=MODULES, hybrids=(PROMPT,))


@refused("known modules")
def test_a_hybrid_of_an_unknown_module(ledger):
    ledger.keep()
    return ledger.frozen(modules=MODULES, hybrids=(PROMPT, TOOLS, Hybrid(("prompt", "memory"), None)))


@refused("a hybrid's tree")
def test_h0_in_the_place_of_a_hybrid(ledger):
    ledger.keep()
    return ledger.frozen(modules=MODULES, hybrids=(Hybrid(("prompt",), 0), TOOLS))


@refused("a hybrid that worked on train")
def test_a_hybrid_that_only_crashed(ledger):
    ledger.keep()
    hybrid = ledger.commit(prompt="0", tools="1")
    ledger.run_trials(ledger.ask(RUN, ledger.h1))
    ledger.run_trials(ledger.ask(RUN, hybrid), ending="crashed", reward=None)
    return ledger.frozen(hybrid, modules=MODULES, hybrids=(Hybrid(("prompt",), 2), TOOLS))
