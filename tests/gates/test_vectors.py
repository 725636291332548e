"""Version 1 of each rule, pinned. Stored verdicts replay only while these hold."""

import math
from decimal import Decimal

import numpy as np
import pytest
from scipy.special import stdtrit

from rsistore import limits
from rsistore.gates.base import Outcome
from rsistore.gates.holdout import interval
from rsistore.gates.maths import ln
from rsistore.gates.paired import Bet, Paired, drawn_index
from rsistore.gates.power import pairs_needed
from support.gates import case_of, differences, drive, scored

RARE_WINS = (1, -1, 1, *[0] * 13)


def test_wealth_after_each_of_four_pairs():
    bet = Bet(Paired())
    for difference, wealth in zip((1, -1, 0, 0.5), (1.353302, 0.936942, 0.936942, 1.084355), strict=True):
        assert bet.add(difference) is None
        assert bet.wealth == pytest.approx(wealth, abs=5e-7)


@pytest.mark.parametrize(
    ("gate", "pattern", "result", "reason", "pairs", "wealth"),
    [
        (Paired(), (1,), "keep", "better", 13, 20_986_344),
        (Paired(), (0.125,), "keep", "better", 70, 20_318_593),
        (Paired(), (1, 0, 0, 0, 0), "keep", "better", 61, 24_614_783),
        (Paired(), (0,), "discard", "futile", 35, 1_000_000),
        (Paired(), (-1,), "discard", "futile", 11, 8_299),
        (Paired(), RARE_WINS, "keep", "better", 209, 22_427_495),
        (Paired(cap=32), RARE_WINS, "discard", "cap", 32, 262_415),
        (Paired(margin=Decimal("0.1")), (0,), "keep", "better", 82, 20_260_816),
    ],
)
def test_a_repeating_pattern(gate, pattern, result, reason, pairs, wealth):
    run = drive(gate, differences(*pattern))
    assert run.ending == (result, reason)
    assert (run.verdict.figures["pairs"], run.verdict.figures["wealth"]) == (pairs, wealth)
    assert len(run.slots) == 2 * pairs


def test_a_candidate_that_leaves_every_other_trial_unscored():
    run = drive(Paired(), lambda slot: Outcome("unscored") if slot.arm and slot.draw % 2 == 0 else scored(0))
    assert run.ending == ("discard", "coverage")
    assert (run.verdict.figures["pairs"], run.verdict.figures["wealth"]) == (15, 1_000_000)


def test_the_draws_of_a_seed():
    expected = [32, 25, 23, 46, 37, 17]
    assert [drawn_index("demo", draw, 60) for draw in range(6)] == expected
    asked = [slot.task for slot in drive(Paired(), differences(0)).slots[:12:2]]
    assert asked == [case_of().tasks[index].name for index in expected]


def test_holdout_intervals():
    mixed = (1, 2 / 3, 1 / 3, 1 / 3, 0, 0, 0, 0, 0, -1 / 3)
    assert interval(mixed) == pytest.approx((-0.126756, 0.526756), abs=5e-7)
    assert interval([0] * 20) == pytest.approx((-0.075922, 0.075922), abs=5e-7)


def test_pairs_needed():
    assert [pairs_needed(lift, 0.05) for lift in (0.05, 0.1, 0.15, 0.2)] == [680, 212, 113, 74]


def test_ln_agrees_with_the_platforms():
    rng = np.random.default_rng(0)
    values = [1, 0.5, 2, 5e-324, 1.7e308, math.sqrt(0.5), math.nextafter(1, 0), math.nextafter(1, 2)]
    values += [*10 ** rng.uniform(-300, 300, 2000), *rng.uniform(0.5, 2, 2000)]
    assert [x for x in values if abs(ln(x) - math.log(x)) > 4 * math.ulp(math.log(x))] == []


def test_ln_gives_the_same_bits_everywhere():
    assert [ln(x).hex() for x in (0.1, 1.5, 20)] == [
        "-0x1.26bb1bbb55515p+1",
        "0x1.9f323ecbf984cp-2",
        "0x1.7f7427b73e391p+1",
    ]


def test_no_students_quantile_is_near_a_rounding_tie():
    millionths = stdtrit(np.arange(1, limits.SUITE_TASKS), 0.975) * 1e6
    # Another scipy would have to differ by 1e-12, thousands of units in the last place, to round otherwise.
    assert np.abs(millionths % 1 - 0.5).min() > 1e-6
