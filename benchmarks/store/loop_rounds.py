"""Times rounds 1 to 20 of one experiment's loop, and rounds 141 to 160 of another's. See history.py.

The two take turns, since a shared machine's speed changes from minute to minute.
"""

import json
import os
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from rsistore.campaign.search.loop import loop
from rsistore.experiment.handle import Experiment, Observer

TIMED = 20


class Clock(Observer):
    """After `untimed` rounds, it lets the other loop play a round after each of its own."""

    def __init__(self, untimed, own_turn, other_turn):
        self.untimed, self.own_turn, self.other_turn = untimed, own_turn, other_turn
        self.rounds, self.took = 0, []

    def wait(self):
        self.own_turn.acquire()
        self.began = time.perf_counter(), time.process_time()

    def round_ended(self, *_):
        self.rounds += 1
        if self.rounds > self.untimed:
            self.took.append((time.perf_counter() - self.began[0], time.process_time() - self.began[1]))
        if self.rounds >= self.untimed:
            self.other_turn.release()
            if len(self.took) < TIMED:
                self.wait()


def timed(folder, clock):
    clock.wait()
    loop(Experiment(Path(folder), Path(os.environ["RSIS_HOME"]), os.environ, 1, clock), clock.untimed + TIMED)
    return clock.took


early, late = threading.Semaphore(0), threading.Semaphore(1)
with ThreadPoolExecutor() as pool:
    took = list(pool.map(timed, sys.argv[1:], [Clock(0, early, late), Clock(140, late, early)]))
Path("rounds.json").write_text(json.dumps(took))
