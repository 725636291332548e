"""SIGKILL at random moments, also of the command that recovers from the last one."""

import signal
import time
from random import Random

import pytest

from support.faults import amount

IN_FLIGHT = 4  # trials that one kill may cost at `--jobs 2`: two running, and two that ran ahead


@pytest.mark.slow
@pytest.mark.parametrize("name", ["commit", "judge", "loop", "holdout", "gc", "push"])
def test_kills_lose_no_acknowledged_work(scene_of, name, record_property):
    scene, random, kills = scene_of(name), Random(name), 0
    while kills < amount(3, 84):
        scene.reset()
        began = time.monotonic()
        scene.project.run(*scene.command)
        seconds, in_a_row = time.monotonic() - began, 0
        scene.reset()
        while in_a_row < 3:
            ended = scene.project.run(*scene.next_command(), code=None, kill_after=random.uniform(0, seconds))
            if ended.returncode != -signal.SIGKILL:
                assert ended.returncode == 0, ended.stderr
                scene.check_finished()
                break
            in_a_row += 1
            scene.check_standing()
        scene.finish(repeated_trials=IN_FLIGHT * (in_a_row + 1))
        kills += in_a_row
    record_property("faults: kills", kills)
