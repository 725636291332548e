"""SIGKILL at random moments, also of the command that recovers from the last one."""

import signal
import time
from collections import deque
from random import Random
from statistics import median

import pytest

from support.faults import amount, progress_of

IN_FLIGHT = 4  # trials that one kill may cost at `--jobs 2`: two running, and two that ran ahead
MOST_IN_A_ROW = 8
NAMES = ["commit", "judge", "loop", "holdout", "gc", "push"]
SHARES = amount(1, 4)  # of each command's kills, so that every core has work
KILLS = amount(3, -(-10_000 // (SHARES * len(NAMES))))


def timed_run(scene):
    began = time.monotonic()
    scene.project.run(*scene.command)
    return time.monotonic() - began


def sizes_in(scene):
    return {path: path.stat().st_size for path in scene.folder.rglob("*") if path.is_file()}


@pytest.mark.slow
@pytest.mark.parametrize("share", range(SHARES))
@pytest.mark.parametrize("name", NAMES)
def test_kills_lose_no_acknowledged_work(scene_of, name, share, record_property):
    scene, random, kills, after_writes = scene_of(name), Random(f"{name}{share}"), 0, 0
    durations, replays = deque(maxlen=3), 0
    while kills < KILLS:
        if replays % 20 == 0:  # how busy the machine is changes
            scene.reset()
            durations.append(timed_run(scene))
        scene.reset()
        seen, in_a_row, replays = progress_of(scene.project), 0, replays + 1
        while in_a_row < MOST_IN_A_ROW:
            command, sizes = scene.next_command(), sizes_in(scene)
            ended = scene.project.run(*command, code=None, kill_after=random.uniform(0, median(durations)))
            if ended.returncode != -signal.SIGKILL:
                assert ended.returncode == 0, ended.stderr
                scene.check_end(IN_FLIGHT * (in_a_row + 1))
                break
            in_a_row, after_writes = in_a_row + 1, after_writes + (sizes_in(scene) != sizes)
            scene.check_standing()
            before, seen = seen, progress_of(scene.project)
            assert seen.entries[: len(before.entries)] == before.entries and seen.trials >= before.trials
        else:
            scene.finish(repeated_trials=IN_FLIGHT * (in_a_row + 1))
        kills += in_a_row
    record_property("faults: kills", kills)
    record_property("faults: kills after the command had written something", after_writes)
