"""Runs the loop of the experiment in this folder, and writes when each round ended. See history.py."""

import json
import os
import sys
import time
from pathlib import Path

from rsistore.campaign.search.loop import loop
from rsistore.experiment.handle import Experiment, Observer


class Clock(Observer):
    def __init__(self):
        self.ends = []
        self.round_ended()

    def round_ended(self, *_):
        self.ends.append((time.perf_counter(), time.process_time()))


clock = Clock()
loop(Experiment(Path.cwd(), Path(os.environ["RSIS_HOME"]), os.environ, 1, clock), int(sys.argv[1]))
Path("ends.json").write_text(json.dumps(clock.ends))
