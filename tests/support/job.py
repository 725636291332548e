"""Experiments whose harness notes each trial that it starts, so that a test can tell what really ran."""

import time
from contextlib import contextmanager

from support.cli import COUNTING_HARNESS, Project, counting_files

# A trial goes by its own place in the log, since other workers may have added to it meanwhile.
NOTING = """\
read knows <knows; note="$RSIS_TASK_ID $RSIS_SEED $knows"; echo "$note" >>"$TRIAL_LOG"
place() { grep -nxF "$note" "$TRIAL_LOG" | tail -n 1 | cut -d: -f1; }
if [ -e "$TRIAL_LOG.hold" ] && [ "$(place)" -gt "$(cat "$TRIAL_LOG.hold")" ]; then sleep 600; fi
"""


class Job(Project):
    def __init__(self, root, home):
        super().__init__(root, home)
        self.log = self.root.parent / "trials"
        self.env["TRIAL_LOG"] = str(self.log)

    def set_up(self, *, answer=COUNTING_HARNESS, harness="", **settings):
        """The counting experiment, committed. `answer` is the harness's shell script."""
        self.write(counting_files(harness=f'env = ["TRIAL_LOG"]\n{harness}', **settings))
        self.commit("baseline", {"answer.sh": NOTING + answer})
        return self

    def append(self, name, text):
        return self.write({name: (self.root / name).read_text() + text})

    @property
    def pack(self):
        (path,) = (self.root / ".rsis" / "packs").glob("*.pack")
        return path

    def trials(self):
        """The task, seed and harness of each trial that began here."""
        return self.log.read_text().splitlines() if self.log.exists() else []

    def refusal(self, *arguments, code=3):
        """The error of a command that must neither write nor run a trial."""
        before = self.pack.read_bytes(), self.trials()
        error = self.error(*arguments, code=code)
        assert (self.pack.read_bytes(), self.trials()) == before
        return error

    @contextmanager
    def held(self, *arguments, after, jobs=1):
        """A command that has finished `after` more trials, and whose workers all hang in the next."""
        hold, total = self.log.with_suffix(".hold"), len(self.trials()) + after
        hold.write_text(str(total))
        with self.spawn(*arguments, "--jobs", jobs) as process:
            try:
                deadline = time.monotonic() + 120
                while len(self.trials()) < total + (1 if jobs == 1 else jobs - 1):
                    assert process.poll() is None, process.communicate()
                    assert time.monotonic() < deadline
                    time.sleep(0.02)
                yield process
            finally:
                process.kill()
        hold.unlink()
