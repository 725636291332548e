from decimal import Decimal

import pytest

from rsistore.gates.presets.bounded import Bounded, eligible_arms
from rsistore.gates.presets.text_edits import why_not_prose
from rsistore.records.snapshots import File, Tree
from support.presets import FAIL, OUTAGE, Played, but, knows

H0 = knows(5, tokens=100)


def trades(slot):
    """It wins three tasks, and loses one."""
    return knows(8 * (slot.task != "s/000"), 100)(slot)


def played(**settings):
    return Played(Bounded(**settings), validation=10, holdout=10)


def test_each_edit_meets_its_own_baseline_in_balanced_order():
    campaign = played()

    campaign.ask("probe", H0, knows(6, 100), knows(7, 100))

    pairs = list(zip(campaign.slots[::2], campaign.slots[1::2], strict=True))
    assert all((first.task, first.draw) == (second.task, second.draw) for first, second in pairs)
    assert [sum(first.arm == arm for first, _ in pairs) for arm in (0, 1, 2)] == [10, 5, 5]


@pytest.mark.parametrize(
    ("edit", "settings", "reason"),
    [
        (knows(6, 900), {}, "eligible"),
        (knows(5, 99), {}, "eligible"),
        (knows(5, 100), {}, "tie"),
        (knows(4, 10), {}, "worse"),
        (knows(6, 100), {"floor": Decimal("0.7")}, "below_floor"),
        (trades, {}, "regressed_tasks"),
        (trades, {"regressions": 1}, "eligible"),
        (but(knows(9, 100), {4: OUTAGE}), {}, "missing_evidence"),
        (but(knows(9, 100), {4: FAIL}), {}, "unknown_cost"),
    ],
)
def test_what_makes_an_edit_eligible(edit, settings, reason):
    assert played(**settings).ask("probe", H0, edit).reason == reason


def test_unknown_usage_stops_further_trials():
    campaign = played()

    campaign.ask("probe", H0, knows(9))

    assert len(campaign.slots) <= 2


def test_baselines_that_disagree_retain_h0():
    verdict = played().ask("probe", lambda slot: knows(5 - slot.draw, 100)(slot), knows(9, 9), knows(10, 9))

    assert (verdict.reason, verdict.winner) == ("unstable_baseline", 0)


def test_quality_ranks_before_tokens():
    assert eligible_arms(played().ask("probe", H0, knows(6, 10), knows(7, 900))) == [2, 1]
    assert eligible_arms(played().ask("probe", H0, knows(7, 900), knows(7, 899))) == [2, 1]


@pytest.mark.parametrize(
    ("successor", "reason"),
    [
        (knows(7, 100), "confirmed"),
        (knows(7, 101), "outranked"),
        (knows(6, 10), "outranked"),
        (trades, "regressed_on_rerun"),
    ],
)
def test_the_rerun_must_qualify_keep_h0s_outcomes_and_match_every_probe(successor, reason):
    campaign = played(regressions=1)
    campaign.ask("probe", H0, knows(6, 100), knows(7, 100))
    probed = set(campaign.slots)

    assert campaign.ask("judge", H0, successor).reason == reason
    assert len(campaign.slots) == 10 and not probed & set(campaign.slots)


@pytest.mark.parametrize(
    ("candidate", "winner"),
    [
        (knows(5, 100), 1),
        (knows(5, 101), 0),
        (knows(6, 900), 1),
        (trades, 0),
        (but(knows(9, 9), {8: OUTAGE}), 0),
    ],
)
def test_in_the_holdout_tokens_may_tie_but_not_rise_at_equal_quality(candidate, winner):
    campaign = played()

    assert campaign.ask("holdout", H0, candidate).winner == winner
    assert len(campaign.slots) == 20


BLOBS = {
    "skill": b"---\nname: a\n---\nold",
    "body": b"---\nname: a\n---\nnew",
    "head": b"---\nname: b\n---\nold",
    "latin": b"\xe9",
}
BEFORE = {"a.md": File("skill", "file", 1), "run.py": File("skill", "file", 1)}


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"a.md": File("body", "file", 1)}, None),
        ({"a.md": File("head", "file", 1)}, "it changes the front matter of a.md"),
        ({"a.md": File("latin", "file", 1)}, "a.md is not UTF-8"),
        ({"a.md": File("body", "link", 1)}, "a.md is a link or an executable"),
        ({"a.md": File("skill", "executable", 1)}, "a.md is a link or an executable"),
        ({"b.md": File("body", "file", 1)}, "it adds b.md"),
        ({"run.py": File("body", "file", 1)}, "run.py is no .md or .txt file"),
    ],
)
def test_only_the_text_of_existing_prose_may_change(change, cause):
    assert why_not_prose(Tree(BEFORE), Tree(BEFORE | change), BLOBS.get) == cause
