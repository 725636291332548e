from decimal import Decimal

import numpy as np
import pytest

from rsistore.gates.base import CANDIDATE, INCUMBENT, Outcome
from rsistore.gates.cheaper import BASELINE, CheaperPolicy
from rsistore.records.trials import Usage
from support.gates import case_of, drive, scored

TOKENS = CheaperPolicy(limit=Decimal(4000)).gate()
SIZE = CheaperPolicy(cost="size").gate()


def arms(*rewards_and_tokens):
    def outcome_of(slot):
        reward, tokens = rewards_and_tokens[slot.arm]
        return scored(reward, Usage(1, tokens - 100, 0, 100, None))

    return outcome_of


@pytest.mark.parametrize(
    ("candidate", "ending"),
    [
        ((0.8, 500), ("keep", "cheaper")),
        ((0.9, 500), ("keep", "cheaper")),
        ((0.8, 1000), ("discard", "not_cheaper")),
        ((1.0, 1500), ("discard", "not_cheaper")),
        ((0.7, 100), ("discard", "not_as_good")),
    ],
)
def test_a_keep_needs_both_a_saving_and_the_quality(candidate, ending):
    run = drive(TOKENS, arms((0.8, 1000), candidate))
    assert run.ending == ending
    assert (run.verdict.figures["incumbent_cost"], run.verdict.figures["candidate_cost"]) == (
        1000,
        candidate[1],
    )


def test_money_is_compared_in_dollars():
    gate = CheaperPolicy(cost="usd", limit=Decimal("0.04")).gate()
    for nano_usd, reason in ((5_000_000, "cheaper"), (9_900_000, "not_cheaper")):
        usages = [Usage(1, 10, 0, 10, 10_000_000), Usage(1, 900, 0, 900, nano_usd)]
        assert drive(gate, lambda slot, usages=usages: scored(1, usages[slot.arm])).verdict.reason == reason


@pytest.mark.parametrize("usage", [None, Usage(calls=1), Usage(2, 5, 0, None)])
def test_an_unknown_cost_is_not_a_saving(usage):
    run = drive(TOKENS, lambda slot: scored(1, usage if slot.arm else Usage(1, 900, 0, 100)))
    assert run.ending == ("discard", "unknown_cost")


def test_a_harness_that_makes_no_call_costs_nothing():
    verdict = drive(TOKENS, lambda slot: scored(1, Usage() if slot.arm else Usage(1, 900, 0, 100))).verdict
    assert (verdict.result, verdict.figures["candidate_cost"]) == ("keep", 0)


def test_a_cost_counts_only_up_to_the_limit():
    assert drive(TOKENS, arms((1, 900_000), (1, 4000))).ending == ("discard", "not_cheaper")


def test_a_candidate_that_saves_by_crashing_is_refused():
    run = drive(
        TOKENS, lambda slot: Outcome("unscored", 0, Usage()) if slot.arm else scored(0, Usage(1, 9, 0, 900))
    )
    assert run.ending == ("discard", "coverage")


def test_margins_do_not_add_up():
    incumbent, candidate, baseline = (0.76, 1000), (0.73, 500), (0.8, 2000)
    assert drive(TOKENS, arms(incumbent, candidate)).ending == ("keep", "cheaper")
    run = drive(TOKENS, arms(incumbent, candidate, baseline), case_of(arms=3))
    assert run.ending == ("discard", "not_as_good")


def test_a_saving_is_over_the_incumbent_and_not_over_the_baseline():
    run = drive(TOKENS, arms((1, 1000), (1, 1000), (1, 3000)), case_of(arms=3))
    assert run.ending == ("discard", "not_cheaper")


def test_a_harness_that_is_no_smaller_costs_no_trial():
    run = drive(SIZE, lambda _: scored(1), case_of(size_of=lambda _: 700))
    assert (run.ending, run.slots) == (("discard", "not_cheaper"), [])


@pytest.mark.parametrize(("count", "standard"), [(2, INCUMBENT), (3, BASELINE)])
def test_a_smaller_harness_is_kept_if_it_is_as_good(count, standard):
    case = case_of(arms=count, size_of=[700, 699, 900].__getitem__)
    run = drive(SIZE, lambda _: scored(1), case)
    assert run.ending == ("keep", "cheaper")
    assert (run.verdict.figures["pairs"], run.verdict.figures["candidate_cost"]) == (82, 699)
    assert {slot.arm for slot in run.slots} == {CANDIDATE, standard}
    assert drive(SIZE, lambda slot: scored(slot.arm != CANDIDATE), case).ending == ("discard", "not_as_good")


def test_a_saving_that_a_deterministic_harness_does_not_repeat_is_plumbing():
    case = case_of(5, deterministic=True)
    assert drive(TOKENS, arms((1, 1000), (1, 500)), case).ending == ("keep", "cheaper")
    lucky = drive(TOKENS, lambda slot: arms((1, 1000), (1, 1000 if slot.draw else 500))(slot), case)
    assert lucky.ending == ("discard", "plumbing")


@pytest.mark.parametrize(("chance", "saving"), [(0.7, 0.5), (0.8, 0)])
@pytest.mark.slow
def test_a_loss_of_the_margin_or_no_saving_is_kept_within_alpha(chance, saving):
    rng = np.random.default_rng(0)

    def outcome_of(slot):
        tokens = round(rng.uniform(0, 4000) * (1 - saving * slot.arm))
        return scored(rng.random() < (chance if slot.arm else 0.8), Usage(1, tokens, 0, 0))

    results = [drive(TOKENS, outcome_of, case_of(seed=str(seed))).verdict.result for seed in range(300)]
    assert results.count("keep") <= 15
