"""Campaigns that are paused, starved, hung up on or killed at random points end as undisturbed ones do."""

import json
import resource
import signal
import time
from collections import Counter
from contextlib import suppress
from functools import cache
from random import Random

import pytest

from rsistore.ledger.reader import reading
from rsistore.records.trials import Decision
from support.disks import small_disk
from support.faults import PACK, amount, check_verifies, task_rows
from support.forking import Forked
from support.grading import fail_gradings
from support.job import Job

pytestmark = pytest.mark.slow

TIMEOUT = 2
PLANS = 20  # each with a seed of its own, and one undisturbed run

# It and the verifier need the temporary folder, and do not notice when it is full. By its seed, the
# harness is wrong in one of eight trials that it knows, and crashes in another. Once told to, it waits,
# as for a model, so that a fault finds it at work.
HARNESS = """\
read n word; read knows <knows; echo >>"$TRIAL_LOG"
if [ -e "$TRIAL_LOG.wait" ] && mv "$TRIAL_LOG.wait" "$TRIAL_LOG.waiting"; then
  until [ -e "$TRIAL_LOG.go" ]; do sleep 0.05; done
fi
case $((RSIS_SEED % 8)) in 0) n=none;; 1) exit 1;; esac
[ "$n" -lt "$knows" ] 2>/dev/null || n=none
echo "$n" >"$TMPDIR/answer"; read -r answer <"$TMPDIR/answer"; echo "$answer"
"""
GRADER = """\
for down in "$TRIAL_LOG".down*; do [ ! -e "$down" ] || ! rm "$down" 2>/dev/null || exit 7; done
read -r case; case $case in *'"output":"'[0-9]*) echo 1 >"$TMPDIR/grade";; esac
grade=0; [ ! -s "$TMPDIR/grade" ] || read -r grade <"$TMPDIR/grade"; echo "$grade"
"""
CONFIG = """\
seed = {seed}
[harness]
run = ". ./answer.sh"
env = ["TRIAL_LOG"]
timeout = {timeout}
[suites.count]
tasks = "tasks.jsonl"
verifier = {{ path = "grader", run = ". ./grade.sh" }}
[proposer]
kind = "edits"
path = "edits"
[gate]
cap = 24
[holdout]
repeats = 2
"""
COMMANDS = [("judge",), ("loop", "--rounds", "2"), ("holdout", "--once")]


class Campaign:
    """A real gain by hand, then a loop with a further gain and a loss, then the holdout."""

    def __init__(self, job, disk):
        self.job, self.disk, self.met = job, disk, Counter()

    def play(self, random=None, trials=()):
        """With `random`, each command meets one or two faults, each within its first `trials`."""
        counts = []
        for number, command in enumerate(COMMANDS):
            if command[0] == "holdout":
                self.job.run("freeze")
            before, faults = len(self.job.trials()), random.randint(1, 2) if random else 0
            for _ in range(faults):
                after = random.randrange(max(trials[number] - (len(self.job.trials()) - before), 1))
                if self._disturbed(self._carrying_on(command), random.choice(FAULTS), after, random):
                    break
            else:
                self.job.run(*self._carrying_on(command), "--jobs", 2)
            counts.append(len(self.job.trials()) - before)
        check_verifies(self.job)
        with reading(self.job.root / ".rsis") as history:
            decisions = [history.store.get(dated.id, Decision) for dated in history.state.decisions_of(1)]
        return [decision.verdict for decision in decisions], counts

    def _carrying_on(self, command):
        with reading(self.job.root / ".rsis") as history:
            is_open = history.state.summary.campaign.holdout_consumed
        return ("holdout", "--resume") if is_open else command

    def _disturbed(self, command, fault, after, random):
        """Says whether the command finished all the same. If not, it must have said why."""
        job, due = self.job, len(self.job.trials()) + after
        env = job.env | {"TMPDIR": str(self.disk.path)}
        with Forked([*command, "--jobs", 2, "--json"], job.root, env) as process:
            if self._reaches(process, lambda: len(job.trials()) > due):
                with suppress(ProcessLookupError):
                    fault(self, process, random)
                    self.met[fault.__name__] += 1
            stdout, stderr = process.communicate(timeout=300)
        self.disk.make_room()
        for left in job.log.parent.glob(f"{job.log.name}.*"):
            left.unlink()
        assert "Traceback" not in stderr, stderr
        if process.returncode == 4:
            error = json.loads(stdout)["error"]
            assert error["message"] and error["hint"]
            self.met["stops with an error"] += 1
        elif fault not in (
            Campaign.kill,
            Campaign.hang_up,
        ):  # a signal may end it before its handler is set
            assert process.returncode == 0, (fault.__name__, stdout, stderr)
        return process.returncode == 0

    def _reaches(self, process, condition):
        while not condition():
            if process.poll(0.002) is not None:
                return False
        return True

    def _finds_a_trial_at_work(self, process):
        self.job.log.with_suffix(".wait").touch()
        return self._reaches(process, self.job.log.with_suffix(".waiting").exists)

    def pause(self, process, random):
        if self._finds_a_trial_at_work(process):
            process.send_signal(signal.SIGSTOP)
            time.sleep(TIMEOUT + 0.2)
            process.send_signal(signal.SIGCONT)

    def full_disk(self, process, random):
        self._finds_a_trial_at_work(process)
        self.disk.fill()
        self.job.log.with_suffix(".go").touch()
        process.poll(random.uniform(1, 2))
        self.disk.make_room()

    def few_open_files(self, process, random):
        resource.prlimit(process.pid, resource.RLIMIT_NOFILE, [random.randint(12, 24)] * 2)

    def small_files(self, process, random):
        size = (self.job.root / PACK).stat().st_size + random.randrange(3000)
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (size, size))

    def failing_verifier(self, process, random):
        fail_gradings(self.job, random.randint(1, 4))

    def hang_up(self, process, random):
        process.send_signal(signal.SIGHUP)

    def kill(self, process, random):
        process.kill()


FAULTS = [
    Campaign.pause,
    Campaign.full_disk,
    Campaign.few_open_files,
    Campaign.small_files,
    Campaign.failing_verifier,
    Campaign.hang_up,
    Campaign.kill,
]


@pytest.fixture(scope="module")
def disk(tmp_path_factory):
    with small_disk(tmp_path_factory.mktemp("small") / "disk") as made:
        yield made


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    @cache
    def played(seed):
        folder = tmp_path_factory.mktemp("plan")
        job = Job(folder / "experiment", folder / "home")
        job.write({"rsis.toml": CONFIG.format(seed=seed, timeout=TIMEOUT), "tasks.jsonl": task_rows()})
        job.write({"grader/grade.sh": GRADER, "edits/1/knows": "999\n", "edits/2/knows": "1\n"})
        job.commit("baseline", {"answer.sh": HARNESS, "knows": "0\n"})
        job.run("start")
        job.commit("know more", {"knows": "20\n"})
        return job, *Campaign(job.copy(folder / "undisturbed"), None).play()

    return played


@pytest.mark.parametrize("seed", amount([0, PLANS], sorted(range(200), key=lambda seed: seed % PLANS)))
def test_outside_faults_change_no_verdict_and_no_holdout_score(
    undisturbed, disk, seed, tmp_path, record_property
):
    started, verdicts, trials = undisturbed(seed % PLANS)
    assert {"keep", "discard"} <= {verdict.result for verdict in verdicts} and verdicts[-1].suites
    campaign = Campaign(started.copy(tmp_path), disk)
    assert campaign.play(Random(seed), trials)[0] == verdicts
    record_property("faults: disturbed campaigns", 1)
    for name, count in campaign.met.items():
        record_property(f"faults: disturbed campaigns, {name.replace('_', ' ')}", count)
