"""`run COUNT` or `search COUNT`: records made-up trials through the real driver, gate and ledger.

No harness runs: each trial is a coin toss with 1 KB of output. A search commits a candidate, scores it on
train and judges it, until the campaign holds COUNT trials or a few more.
"""

import os
import sys
from concurrent.futures import Future
from pathlib import Path
from random import Random

from rsistore.campaign.judge import judge
from rsistore.campaign.run import run
from rsistore.experiment.handle import Experiment
from rsistore.experiment.work_folder import commit
from rsistore.ledger.writer import now_ms
from rsistore.queries.status import status
from rsistore.records.base import ONE
from rsistore.records.trials import Isolation
from rsistore.trials.base import TrialResult


class Coin:
    jobs = 1

    def submit(self, trial):
        random, future = Random(f"{trial.tree}{trial.task.name}{trial.seed}"), Future()
        reward, output = ONE * random.getrandbits(1), random.randbytes(500).hex().encode()
        future.set_result(TrialResult(Isolation("process"), now_ms(), 1, "exited", 0, reward, output=output))
        return future

    def interrupt(self): ...
    def close(self): ...


experiment = Experiment(Path.cwd(), Path(os.environ["RSIS_HOME"]), os.environ, runner=lambda *_: Coin())
if sys.argv[1] == "run":
    assert len(run(experiment).tasks) == int(sys.argv[2])
while sys.argv[1] == "search" and (done := status(experiment).trials) < int(sys.argv[2]):
    Path("harness/prompt.md").write_text(f"after {done} trials\n")
    commit(experiment, f"candidate after {done} trials")
    run(experiment)
    judge(experiment)
