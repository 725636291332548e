from itertools import islice

import numpy as np
import pytest

from rsistore.gates.base import CANDIDATE, INCUMBENT, Outcome
from rsistore.gates.paired import Paired
from rsistore.gates.screened import Memory, Screened
from rsistore.records.trials import Arm, Decision, Question, Slot, Verdict
from support.gates import case_of, differences, drive, scored

TASK = "tasks/000000"


def after(*comparisons, **fields):
    """A case whose campaign has made these comparisons: (incumbent, candidate, winner, trials)."""
    earlier = [
        (
            Question("", 1, "judge", number, (Arm(old, old), Arm(new, new)), ""),
            Decision(str(number), Verdict("keep" if winner else "discard", "", winner), ()),
        )
        for number, (old, new, winner, _) in enumerate(comparisons)
    ]
    return case_of(
        earlier=lambda: earlier, trials_of=lambda decision: comparisons[int(decision.question)][3], **fields
    )


def remembering(reward_of, **fields):
    trials = [(Slot(INCUMBENT, 0, task.name), scored(reward_of())) for task in case_of().tasks]
    return after(("incumbent", "other", INCUMBENT, trials), **fields)


def pair(incumbent, candidate):
    return [(Slot(INCUMBENT, 0, TASK), incumbent), (Slot(CANDIDATE, 0, TASK), candidate)]


def test_whatever_it_remembers_a_keep_is_the_paired_tests_own_verdict():
    keeps = 0
    for seed in range(150):
        rng = np.random.default_rng(seed)
        passes = rng.random((240, 2)) < (0.5, rng.uniform(0.4, 0.8))
        case = remembering(lambda rng=rng, seed=seed: rng.random() * (seed % 3) / 2, seed=str(seed))
        screened, paired = (
            drive(gate, lambda slot, passes=passes: scored(float(passes[slot.draw, slot.arm])), case).verdict
            for gate in (Screened(), Paired())
        )
        assert screened == paired or (screened.result, screened.reason) == ("discard", "screened_out")
        keeps += screened.result == "keep"
    assert keeps > 20


def test_a_worse_candidate_is_dropped_without_running_the_incumbent():
    run = drive(Screened(), lambda _: scored(0.25), remembering(lambda: 0.75))
    assert run.ending == ("discard", "screened_out")
    assert run.verdict.means == (750_000, 250_000)
    assert [slot.arm for slot in run.slots] == [CANDIDATE] * 2


def test_an_idle_edit_is_dropped_sooner_than_by_the_test():
    run = drive(Screened(), lambda _: scored(1), remembering(lambda: 1))
    assert (run.verdict.figures, len(run.slots)) == ({"screened": 16}, 16)


def test_the_screens_trials_are_the_tests_own():
    case = remembering(lambda: 0)
    screened, paired = (drive(gate, differences(1), case) for gate in (Screened(), Paired()))
    assert screened.verdict.result == "keep"
    assert set(paired.slots) <= set(screened.slots)
    assert {slot.arm for slot in set(screened.slots) - set(paired.slots)} == {CANDIDATE}


def test_the_incumbent_runs_only_tasks_that_are_not_remembered():
    run = drive(Screened(), differences(0), case_of(3))
    assert sorted(slot.task for slot in run.slots if slot.arm == INCUMBENT) == [
        t.name for t in case_of(3).tasks
    ]


def test_only_the_candidate_runs_ahead_on_remembered_tasks():
    need = next(Screened().steps(remembering(lambda: 0)))
    assert [(slot.arm, slot.draw) for slot in islice(need.ahead, 3)] == [(1, 1), (1, 2), (1, 3)]


def test_memory_holds_the_incumbent_and_its_failed_rivals_and_no_outage():
    case = after(
        ("first", "other", INCUMBENT, pair(scored(0), scored(0))),
        ("first", "incumbent", CANDIDATE, pair(scored(0), scored(1))),
        ("incumbent", "rival", INCUMBENT, pair(scored(0.5), Outcome("unscored"))),
        ("incumbent", "unlucky", INCUMBENT, pair(Outcome("closed"), Outcome("plumbing"))),
    )
    assert Memory(case).score(TASK) == 0.5


@pytest.mark.parametrize(("later", "score"), [(49, 0.01), (50, 0)])
def test_memory_reaches_back_fifty_decisions(later, score):
    oldest = ("incumbent", "rival", INCUMBENT, pair(scored(1), scored(0)))
    others = [("incumbent", "rival", INCUMBENT, pair(scored(0), scored(0)))] * later
    assert Memory(after(oldest, *others)).score(TASK) == score


def test_a_deterministic_incumbent_is_read_and_not_remembered():
    run = drive(Screened(), lambda slot: scored(slot.arm), remembering(lambda: 1, deterministic=True))
    assert run.ending == ("keep", "better")


def test_plumbing_in_the_screen_bars_a_keep():
    def outcome_of(slot):
        return Outcome("plumbing") if slot.draw == 40 else scored(0.2 * slot.arm)

    assert drive(Screened(), outcome_of, remembering(lambda: 0.15)).ending == ("discard", "plumbing")
