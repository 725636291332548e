"""`./evaluate`, with which a command may try a draft on train a fixed number of times.

The command still runs and may change its view at any moment, so nothing in the view is read or written by
its name. The draft comes as an archive through a pipe that was opened before the command started.
"""

import base64
import binascii
import io
import os
import select
import tarfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import fmean

from rsistore import limits
from rsistore.proposers import digests
from rsistore.proposers.base import Draft, Inadmissible, ProposerTools, ProposerView
from rsistore.sandboxes.base import POLL_SECONDS, Exit
from rsistore.store.scratch import scratch_folder

_REQUEST_BYTES = 64 * limits.MIB
_ANSWER_CHARACTERS = 8_000  # so that an answer fits in a pipe that nobody reads

_SCRIPT = """\
#!/bin/sh
# Usage: ./evaluate [FOLDER]. Runs a harness (by default harness/) on train. One call at a time.
pipes=$(dirname "$0")/.evaluate
{ tar -c -C "${1:-harness}" . | base64 | tr -d '\\n'; echo; } >"$pipes/ask"
read -r answer <"$pipes/answer"
echo "$answer" | base64 -d
"""


class EvaluateTool:
    def __init__(self, view: ProposerView, tools: ProposerTools, calls: int) -> None:
        self._tools, self._left = tools, calls
        self._tasks = [lesson.task for lesson in view.lessons]
        (view.folder / "evaluate").write_text(_SCRIPT)
        (view.folder / "evaluate").chmod(0o755)
        self._pipes = view.folder / ".evaluate"
        self._pipes.mkdir()

    def serve(self, run_command: Callable[[], Exit]) -> Exit:
        """Trials are driven from this thread, so the command gets another."""
        with self._pipe("ask") as asks, self._pipe("answer") as answers, ThreadPoolExecutor(1) as thread:
            running, request = thread.submit(run_command), bytearray()
            try:
                while not running.done():
                    if select.select([asks], [], [], POLL_SECONDS)[0]:
                        request += asks.read(limits.MIB) or b""
                        del request[:-_REQUEST_BYTES]
                    if request.endswith(b"\n"):
                        answers.write(
                            base64.b64encode(self._answer(request).encode(errors="replace")) + b"\n"
                        )
                        request.clear()
            except BaseException:
                self._tools.stop()
                raise
            return running.result()

    def _pipe(self, name: str) -> io.FileIO:
        os.mkfifo(self._pipes / name)
        return io.FileIO(os.open(self._pipes / name, os.O_RDWR | os.O_NONBLOCK), "r+")

    def _answer(self, request: bytearray) -> str:
        if not self._left:
            return "refused: no evaluation is left\n"
        self._left -= 1  # first, so that a call which fails is counted too
        with scratch_folder("rsis-draft-") as folder:
            draft = Draft(folder.resolve())
            try:
                _unpack(request, draft.harness)
                lessons = self._tools.evaluate(draft, self._tasks)
            except Inadmissible as refusal:
                return f"refused: {refusal}\nevaluations left: {self._left}\n"
        score = fmean(lesson.reward or 0 for lesson in lessons)
        failures = digests.digests([lesson for lesson in lessons if lesson.failed], _ANSWER_CHARACTERS)
        return f"train score: {score:.3f}\nevaluations left: {self._left}\n\n{failures}"


def _unpack(request: bytearray, folder: Path) -> None:
    try:
        with tarfile.open(fileobj=io.BytesIO(base64.b64decode(request)), mode="r:") as archive:
            if sum(member.size for member in archive) > _REQUEST_BYTES:
                raise Inadmissible(f"a draft may hold {limits.size_text(_REQUEST_BYTES)}")
            archive.extractall(folder, filter="data")
    except (binascii.Error, tarfile.TarError, OSError, KeyError) as error:
        raise Inadmissible("that is no folder of plain files, or it is too large") from error
