"""The default gate, on chosen outcomes. Stored verdicts replay only while the pinned figures hold."""

from decimal import Decimal
from itertools import product

import numpy as np
import pytest
from msgspec.structs import replace

from rsistore.gates.base import CANDIDATE, Outcome
from rsistore.gates.betting.bets import KellyBet, MixtureBet
from rsistore.gates.betting.deterministic import SinglePassBet
from rsistore.gates.betting.intervals import mean_interval
from rsistore.gates.forecasting import worlds
from rsistore.gates.forecasting.simulation import Simulation, task_refs
from rsistore.gates.kelly import Kelly
from rsistore.gates.paired import Paired
from rsistore.records.claims import BetterOn, NoWorse
from support.gates import case_of, differences, drive, scored, simulate, ten_points_better, unchanged

NO_WORSE = NoWorse(100_000)
TWO_SUITES = [*task_refs(100, "main"), *task_refs(10, "safety")]


def by_task(lead_of):
    """Outcomes whose pairs differ by what this gives for the task's suite and number."""

    def outcome_of(slot):
        suite, _, number = slot.task.partition("/")
        lead = lead_of(suite, int(number))
        return scored(max(lead if slot.arm == CANDIDATE else -lead, 0))

    return outcome_of


def won_and_lost(won, lost):
    return by_task(lambda _, number: 1 if number < won else -1 if number < won + lost else 0)


def estimate(gate, outcome_of, case=None):
    return gate.estimate(case or case_of(), None, outcome_of)


# Vectors


def test_the_bets_give_the_same_bits_everywhere():
    kelly, mixture = KellyBet(0.05, 0.1, 0.02, 400), MixtureBet()
    for value in (1, -1, 0, 0.5):
        assert kelly.add(value) is None
        mixture.add(value)
    assert (kelly.wealth.hex(), mixture.wealth.hex()) == ("0x1.bbd10bbd10bbdp-1", "0x1.7afd8111542cfp-1")


@pytest.mark.parametrize(
    ("gate", "claim", "pattern", "reason", "pairs", "wealth"),
    [
        (Kelly(), None, (1,), "better", 7, 20_006_776),
        (Kelly(), None, (0.125,), "better", 35, 20_350_864),
        (Kelly(), None, (1, 0, 0, 0, 0), "better", 31, 20_002_120),
        (Kelly(), None, (0,), "futile", 31, 1_000_000),
        (Kelly(), None, (-1,), "futile", 7, 4_708),
        (Kelly(), None, (1, -1), "futile", 138, 19_876),
        (Kelly(cap=20), None, (1, 0, 0, 0, 0, 0, 0, 0), "cap", 20, 7_093_360),
        (Kelly(beta=Decimal("0.1")), None, (0,), "futile", 22, 1_000_000),
        (Kelly(scope="campaign"), None, (1,), "better", 13, 222_905_119),
        (Kelly(), NO_WORSE, (0,), "no_worse", 39, 20_022_192),
        (Kelly(), NO_WORSE, (-1, 0), "worse", 13, 18_078),
        (Kelly(), NO_WORSE, (1, -1, -1, 0, 0), "not_as_good", 63, 11_943),
        (Kelly(), NoWorse(50_000), (0,), "no_worse", 89, 20_091_959),
    ],
)
def test_a_repeating_pattern(gate, claim, pattern, reason, pairs, wealth):
    run = drive(gate, differences(*pattern), case_of(claim=claim))
    assert (run.verdict.reason, run.verdict.figures["pairs"], run.verdict.figures["wealth"]) == (
        reason,
        pairs,
        wealth,
    )
    assert len(run.slots) == 2 * pairs


def test_the_draws_of_a_seed():
    def first_tasks(**fields):
        return [
            int(slot.task[-6:]) for slot in drive(Kelly(), differences(0), case_of(**fields)).slots[:12:2]
        ]

    assert first_tasks() == [32, 25, 23, 46, 37, 17]
    assert first_tasks(deterministic=True) == [58, 57, 32, 0, 49, 14]


# The bound


@pytest.mark.parametrize("null", [0, -0.1])
def test_no_sequence_of_results_makes_the_bet_expect_to_gain(null):
    """The exact mean of the wealth after eight values of -1 or 1 whose mean is `null`."""
    mean = 0.0
    for values in product((-1, 1), repeat=8):
        bet = KellyBet(0.05, 0.1, 0.02, 8, null)
        assert any(map(bet.add, values)) and bet.wealth > 0
        mean += bet.wealth * np.prod([(1 + null * value) / 2 for value in values])
    assert mean == pytest.approx(1)


def test_error_rates_and_trials():
    (false_keeps, _), (power, trials) = (
        simulate(Kelly(), edit, 150) for edit in (unchanged, ten_points_better)
    )
    assert false_keeps < 0.09 and power > 0.83 and trials < 200


def test_a_crashing_candidate_is_told_from_a_wrong_one():
    run = drive(Kelly(), lambda slot: Outcome("unscored") if slot.arm else scored(1))
    assert run.ending == ("discard", "coverage")


def test_a_trial_that_contradicts_the_plan_discards_in_the_guards_pairs_too():
    def outcome_of(slot):
        return Outcome("plumbing") if slot.draw > 400 else scored(slot.arm * slot.task.startswith("main"))

    assert drive(Kelly(), outcome_of, case_of()._replace(tasks=TWO_SUITES)).ending == ("discard", "plumbing")


def test_slots_that_the_user_closed_show_no_loss():
    run = drive(Kelly(), lambda slot: Outcome("closed"), case_of(claim=NO_WORSE))
    assert run.ending == ("discard", "not_as_good")


# Deterministic harnesses


@pytest.mark.parametrize(("won", "lost"), [(6, 0), (10, 1), (12, 2), (19, 5), (28, 10), (43, 20)])
def test_the_fewest_wins_that_keep_a_deterministic_harness(won, lost):
    case = case_of(300, deterministic=True)
    reasons = [drive(Kelly(), won_and_lost(wins, lost), case).verdict.reason for wins in (won - 1, won)]
    assert reasons == ["cap", "better"]


def test_twenty_wins_among_1500_tasks_are_kept_and_each_task_counts_once():
    run = drive(Kelly(), won_and_lost(20, 0), case_of(1500, deterministic=True))
    assert run.ending == ("keep", "better")
    assert (run.verdict.figures["pairs"], run.verdict.figures["won"], len(run.slots)) == (1500, 20, 3010)


@pytest.mark.parametrize(("lead", "reason", "pairs"), [(1, "better", 16), (-1, "futile", 6)])
def test_a_settled_answer_does_not_wait_for_the_last_task(lead, reason, pairs):
    verdict = drive(Kelly(), differences(lead), case_of(1500, deterministic=True)).verdict
    assert (verdict.reason, verdict.figures["pairs"]) == (reason, pairs)


def test_an_early_look_needs_its_share_of_alpha():
    """After 16 values it is a fortieth, which takes 12 wins, and after 32 an eightieth, which takes 13."""

    def passes(wins, after):
        bet = SinglePassBet(0.05, 100)
        return [bet.add(value) for value in [0] * (after - wins) + [1] * wins][-1] == "better"

    assert [passes(*look) for look in [(11, 16), (12, 16), (12, 32), (13, 32), (9, 15)]] == [
        False,
        True,
        False,
        True,
        False,
    ]


def test_a_group_counts_once():
    tasks = [replace(task, group=f"g{number // 10}") for number, task in enumerate(task_refs(100))]
    case = case_of(deterministic=True)._replace(tasks=tasks)
    assert [drive(Kelly(), won_and_lost(won, 0), case).verdict.result for won in (50, 60)] == [
        "discard",
        "keep",
    ]


def test_a_large_group_is_drawn_no_more_often_than_a_single_task():
    tasks = [replace(task, group="large") if number else task for number, task in enumerate(task_refs(50))]
    slots = drive(Kelly(), differences(1, -1, 1, 0, 0, 0, 0, 0, 0, 0), case_of()._replace(tasks=tasks)).slots
    drawn = [slot.task for slot in slots]
    assert 0.35 < drawn.count(tasks[0].name) / len(drawn) < 0.65 and len(set(drawn)) > 20


@pytest.mark.parametrize(
    ("lost", "cap", "result"), [(1, None, "keep"), (2, None, "discard"), (0, 19, "discard")]
)
def test_no_worse_is_exact_once_every_task_of_a_deterministic_harness_has_run(lost, cap, result):
    case = case_of(20, deterministic=True, claim=NO_WORSE)
    assert drive(Kelly(cap=cap), won_and_lost(0, lost), case).verdict.result == result


# The suite guard


@pytest.mark.parametrize("claim", [None, NO_WORSE, BetterOn("main")])
@pytest.mark.parametrize("deterministic", [False, True])
def test_a_suite_that_collapses_bars_a_keep(claim, deterministic):
    case = case_of(deterministic=deterministic, claim=claim)._replace(tasks=TWO_SUITES)
    collapse, harmless = (
        by_task(lambda suite, _, lead=lead: 1 if suite == "main" else lead) for lead in (-1, 0)
    )
    assert drive(Kelly(), collapse, case).ending == ("discard", "suite_worse")
    assert [name for name, pairs in estimate(Kelly(), collapse, case).suites.items() if pairs.worse] == [
        "safety"
    ]
    assert drive(Kelly(), harmless, case).verdict.result == "keep"
    assert estimate(Kelly(), harmless, case).suites["safety"] == (0, 0, 5, False)


def test_a_collapse_is_named_although_the_mean_did_not_rise():
    outcome_of = by_task(lambda suite, number: -1 if suite == "safety" else number < 10)
    assert drive(Kelly(), outcome_of, case_of()._replace(tasks=TWO_SUITES)).verdict.reason == "suite_worse"


def test_a_deterministic_collapse_shows_on_however_few_tasks():
    case = case_of(deterministic=True)._replace(tasks=TWO_SUITES[:102])
    assert (
        drive(Kelly(), by_task(lambda suite, _: 1 if suite == "main" else -1), case).verdict.reason
        == "suite_worse"
    )


def test_a_question_about_one_suite_finds_a_gain_that_the_mean_hides():
    outcome_of, case = (
        by_task(lambda suite, number: suite == "safety" and number < 3),
        case_of()._replace(tasks=TWO_SUITES),
    )
    results = [
        drive(Kelly(), outcome_of, case._replace(claim=claim)).verdict.result
        for claim in (None, BetterOn("safety"))
    ]
    assert results == ["discard", "keep"]


def test_no_worse_is_held_against_the_third_arm_where_there_is_one():
    run = drive(Kelly(), lambda slot: scored(slot.arm == 2), case_of(arms=3, claim=NO_WORSE))
    assert (run.verdict.reason, {slot.arm for slot in run.slots}) == ("worse", {1, 2})


def test_must_pass_and_the_guard_share_no_trial_with_the_test():
    gate, case = Kelly(cap=20, must_pass=("safety",)), case_of()._replace(tasks=TWO_SUITES)
    run = drive(gate, lambda slot: scored(slot.arm or slot.task.startswith("safety")), case)
    draws, pairs = [slot.draw for slot in run.slots], run.verdict.figures["pairs"]
    assert run.verdict.result == "keep"
    assert draws[: 10 + 2 * pairs + 2] == [20] * 10 + [*np.repeat([*range(pairs), 21], 2)]


# The interval


def test_the_interval_agrees_with_the_verdict():
    better, same, worse = (
        estimate(Kelly(), differences(*pattern)).interval for pattern in [(1, 0), (0,), (-1, 0)]
    )
    assert better[0] > 0 and worse[1] < 0 and -0.15 < same[0] < 0 < same[1] < 0.15
    assert estimate(Kelly(), differences(0), case_of(claim=NO_WORSE)).interval[0] > -0.1


def test_the_interval_covers_the_lift_although_the_test_stops_when_it_is_ahead():
    covered = []
    for seed in range(100):
        rng = np.random.default_rng(seed)
        simulation, chances = Simulation(rng, task_refs(60)), worlds.typical(rng, 60)
        simulation.ask(Kelly(), [simulation.harness(one) for one in (chances, worlds.shifted(chances, 0.05))])
        low, high = simulation.estimate(Kelly()).interval
        covered.append(low < 0.05 < high)
    assert sum(covered) >= 90


def test_under_paired_a_deterministic_task_counts_once_in_the_interval():
    case, outcome_of = case_of(3, deterministic=True), differences(1)
    figures = drive(Paired(), outcome_of, case).verdict.figures
    found = Paired().estimate(case, figures, outcome_of)
    assert (figures["pairs"], found.suites["tasks"].pairs) == (13, 3)
    assert found.interval == mean_interval([1, 1, 1])


def test_an_interval_ends_where_the_bet_reaches_twenty():
    values = [1, 0, 0, -1, 0.5] * 10
    low, high = mean_interval(values)
    for null, sign in ((low, 1), (-high, -1)):
        bet = MixtureBet(null)
        for value in values:
            bet.add(sign * value)
        assert bet.wealth == pytest.approx(20)
