from decimal import Decimal

import pytest

from rsistore.gates.presets.repeats import ThreeRepeat
from support.presets import Played, knows


@pytest.mark.parametrize(
    ("passed", "epsilon", "result"),
    [(11, "0", "keep"), (10, "0", "discard"), (12, "0.1", "discard"), (13, "0.1", "keep")],
)
def test_the_difference_of_three_paired_sweeps_must_exceed_epsilon(passed, epsilon, result):
    played = Played(ThreeRepeat(epsilon=Decimal(epsilon)), validation=20)

    assert played.ask("judge", knows(10), knows(passed)).result == result
    assert len(set(played.slots)) == 2 * 3 * 20
