import random
from collections import Counter
from decimal import Decimal

import pytest

from rsistore.config.keys import DEFAULT_SPLIT, SplitConfig
from rsistore.errors import BadInput
from rsistore.records.settings import SPLITS
from rsistore.tasks.fingerprints import fingerprint
from rsistore.tasks.placement import Unplaced, place


def tasks(count, topic="task"):
    return [Unplaced(str(n), fingerprint(f"{topic} {n}"), None) for n in range(count)]


def shares(*values):
    return SplitConfig(*map(Decimal, values))


def placed(rows, settings=DEFAULT_SPLIT, **options):
    return place({"a": (rows, settings)}, **options)["a"]


def test_a_fingerprint_ignores_white_space_and_normal_form_only():
    assert fingerprint(" caf\u00e9\r\n au\xa0lait") == fingerprint("cafe\u0301 au lait")
    assert len({fingerprint(text) for text in ("a b", "ab", "A b", "a b.")}) == 4


def test_fingerprints_and_places_stay_the_same_between_releases():
    assert fingerprint("a b") == "v1-4113b79fe75c8ca33675f394da409e0aa349e5382c8aa5f761f35018b5918ebb"
    assert "".join(split[0] for split in placed(tasks(200))[:30]) == "vvhvvtvhvhhhthhtvthtttvvtvvvth"
    assert "".join(split[0] for split in placed(tasks(8, "small"))) == "vhvvtvhv"


def test_large_sets_follow_the_shares_and_percentages_mean_the_same():
    rows = tasks(3000)
    splits = placed(rows, shares("0.1", "0.6", "0.3"))
    assert Counter(splits) == pytest.approx({"train": 300, "validation": 1800, "holdout": 900}, abs=80)
    assert placed(rows, shares(10, 60, 30)) == splits
    assert set(placed(rows, shares(0, 1, 0))) == {"validation"}


def test_adding_rows_to_a_large_set_moves_no_task():
    rows = tasks(600)
    for count in (60, 100, 599):
        assert placed(rows[:count]) == placed(rows)[:count]


def test_topping_up_moves_no_more_tasks_than_were_lacking():
    moves = 0
    for topic in range(100):
        rows = tasks(100, topic)
        natural, topped = placed(rows)[:12], placed(rows[:12])
        lacking = sum(max(0, 2 - natural.count(split)) for split in SPLITS)
        assert sum(a != b for a, b in zip(natural, topped, strict=True)) == lacking
        moves += lacking
    assert moves > 10


def test_a_row_s_split_beats_the_lists_and_unlisted_tasks_are_left_out():
    rows = tasks(4)
    rows[0] = rows[0]._replace(split="holdout")
    assert placed(rows, SplitConfig(("0", "1"), ("2",))) == ["holdout", "train", "validation", None]


def test_shares_divide_what_the_lists_leave():
    splits = placed(tasks(40), SplitConfig(Decimal("0.5"), Decimal("0.5"), ("0", "1")))
    assert splits[:2] == ["holdout", "holdout"]
    assert set(splits[2:]) == {"train", "validation"}


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        (SplitConfig(("0", "9")), r'`suites\.a\.split\.train` names "9", but no task'),
        (SplitConfig(("0",), None, ("0",)), 'lists "0" in both train and holdout'),
    ],
)
def test_a_wrong_list_is_refused(settings, said):
    with pytest.raises(BadInput, match=said):
        placed(tasks(3), settings)


def test_a_task_forced_into_two_splits_names_both_copies():
    suites = {
        "a": ([Unplaced("x", "same", "train")], DEFAULT_SPLIT),
        "b": ([Unplaced("y", "same", None)], SplitConfig(holdout=("y",))),
    }
    with pytest.raises(BadInput, match="a/x is in train and b/y is in holdout"):
        place(suites)


def test_a_seen_task_leaves_only_the_holdout():
    rows = tasks(300)
    before = placed(rows)
    after = placed(rows, seen={task.fingerprint for task in rows})
    moved = {(old, new) for old, new in zip(before, after, strict=True) if old != new}
    assert moved == {("holdout", "train"), ("holdout", "validation")}


def test_a_lone_unseen_task_is_the_one_sealed():
    for topic in range(50):
        rows = tasks(3, topic)
        splits = placed(rows, seen={task.fingerprint for task in rows[1:]})
        assert (splits[0], sorted(splits[1:])) == ("holdout", ["train", "validation"])


def test_a_pinned_task_moves_only_when_it_is_told_to():
    rows = tasks(20)
    earlier = {task.fingerprint: "train" for task in rows}
    rows[0] = rows[0]._replace(split="validation")
    assert placed(rows, earlier=earlier) == ["validation"] + ["train"] * 19


@pytest.mark.parametrize("seed", range(5))
def test_every_split_with_a_share_gets_its_floor(seed):
    chance = random.Random(seed)
    for count in range(3, 60):
        low, high = sorted(chance.choices(range(101), k=2))
        percents = (low, high - low, 100 - high)
        counts = Counter(placed(tasks(count, chance.random()), shares(*percents)))
        floors = [max(1, min(5, percent * count * 6 // 1000)) if percent else 0 for percent in percents]
        for split, floor in zip(SPLITS, floors, strict=True):
            assert counts[split] >= floor if floor else counts[split] == 0


@pytest.mark.parametrize("seed", range(5))
def test_the_invariants_hold_for_overlapping_suites(seed):
    chance = random.Random(seed)
    settings = [DEFAULT_SPLIT, shares(1, 0, 0), shares(10, 10, 80), shares(0, 0, 1), SplitConfig(())]
    for _ in range(60):
        pool = [task.fingerprint for task in tasks(chance.randint(1, 40), chance.random())]
        own = {task: chance.choice([*SPLITS, *[None] * 12]) for task in pool}
        seen = set(chance.sample(pool, chance.randint(0, len(pool) // 2)))
        suites = {}
        for name in "abc"[: chance.randint(1, 3)]:
            drawn = enumerate(chance.choices(pool, k=chance.randint(1, 40)))
            rows = [Unplaced(str(n), task, chance.choice([own[task], None])) for n, task in drawn]
            suites[name] = (rows, chance.choice(settings))

        result = place(suites, seen=seen)
        homes = {}
        for name, (rows, split_settings) in suites.items():
            for task, split in zip(rows, result[name], strict=True):
                assert (split is None) == (task.split is None and split_settings.train == ())
                if split:
                    assert homes.setdefault(task.fingerprint, split) == split
                if task.fingerprint in seen and "holdout" in (split, task.split):
                    assert split != "holdout"
                elif task.split:
                    assert split == task.split

        backwards = {name: (rows[::-1], split) for name, (rows, split) in reversed(suites.items())}
        assert place(backwards, seen=seen) == {name: splits[::-1] for name, splits in result.items()}
        grown = {name: (rows + tasks(5, "new"), split) for name, (rows, split) in suites.items()}
        assert {name: s[:-5] for name, s in place(grown, seen=seen, earlier=homes).items()} == result
