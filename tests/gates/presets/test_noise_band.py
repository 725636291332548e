from decimal import Decimal

import pytest

from rsistore.gates.presets.noise_band import NoiseBand, TrainBand, band_of
from rsistore.records.trials import Fault, Isolation, Receipt, Slot
from support.presets import CRASH, FAIL, OUTAGE, PASS, Played, but, knows

H0 = knows(20)


def calibrated(baseline=H0, **settings):
    played = Played(NoiseBand(**settings), train=60, validation=30)
    return played, played.ask("calibrate_train", baseline), played.ask("calibrate_validation", baseline)


def test_the_band_has_its_published_values():
    assert [round(band_of(19, passed / 19), 4) for passed in (15, 16, 18)] == [0.2011, 0.1850, 0.1369]
    assert round(max(band_of(59, passed / 59) for passed in range(60)), 4) == 0.1427


def test_the_band_is_the_sweeps_range_where_that_is_wider():
    _, train, _ = calibrated(lambda slot: knows((10, 20, 30)[slot.draw])(slot))

    assert (train.figures["mean"], train.figures["band"]) == (333_333, 333_333)


@pytest.mark.parametrize(
    ("passed", "reason"), [(29, "above_band"), (28, "within_noise"), (12, "within_noise"), (11, "regression")]
)
def test_a_change_is_placed_against_the_band(passed, reason):
    played, train, _ = calibrated()

    assert 8 / 60 < train.figures["band"] / 1e6 < 9 / 60
    assert played.ask("sweep_train", H0, knows(passed)).reason == reason
    assert {slot.arm for slot in played.slots} == {1}


def test_a_keep_banks_the_reference_and_the_validation_baseline_never_moves():
    played, train, validation = calibrated()
    first, second = knows(45), knows(46)
    played.ask("sweep_train", H0, first)
    assert played.ask("judge", H0, first).result == "keep"

    again = played.ask("sweep_train", first, second)

    assert again.means[0] == 750_000 - train.figures["band"]
    assert (again.reason, again.tasks) == ("above_band", {"won": ("s/045",), "lost": ()})
    assert played.ask("judge", first, second).means[0] == validation.figures["mean"]


def test_validation_below_the_floor_bars_a_keep():
    played, *_ = calibrated()
    overfit = but(knows(60), dict.fromkeys(range(16), FAIL))
    assert played.ask("sweep_train", H0, overfit).reason == "above_band"

    assert played.ask("judge", H0, overfit).reason == "below_floor"


@pytest.mark.parametrize(
    ("outcomes", "reason"),
    [({3: CRASH}, "coverage"), ({(3, 0): CRASH}, "above_band"), ({3: OUTAGE}, "missing_evidence")],
)
def test_lower_coverage_and_an_outage_bar_a_keep_and_a_stray_crash_does_not(outcomes, reason):
    played, *_ = calibrated()

    verdict = played.ask("sweep_train", H0, but(knows(60), outcomes))

    assert verdict.reason == reason
    assert verdict.means[1] == (1_000_000 if reason == "missing_evidence" else 983_333)


def test_the_stability_filter_records_what_it_dropped():
    shaky = but(H0, {(1, 2): OUTAGE, (2, 0): PASS._replace(elapsed_ms=9000)})
    played, train, _ = calibrated(shaky, drop_unstable=True, drop_slower_than=Decimal(5))

    assert (train.tasks["dropped"], train.figures["tasks"]) == (("s/001", "s/002"), 58)
    played.ask("sweep_train", shaky, knows(60))
    assert len(played.slots) == 58


def test_a_providers_error_is_a_fail_and_other_infrastructure_is_tried_twice():
    def kind(source, attempt):
        receipt = Receipt(
            "",
            "",
            Slot(1, 0, "s/0"),
            attempt,
            "",
            "",
            0,
            Isolation("process"),
            0,
            0,
            "crashed",
            faults=(Fault(source, ""),),
        )
        return TrainBand().classify(receipt).kind

    assert [kind("provider", 0), kind("sandbox", 0), kind("sandbox", 1)] == [
        "unscored",
        "infra",
        "ineligible",
    ]
