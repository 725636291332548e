"""Comparing formulas with math-verify.

It runs in a process of its own: SymPy can work on one expression for ever, and a thread cannot be stopped.
"""

import atexit
import json
import re
import signal
import subprocess
import sys
import threading
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from rsistore.trials.verifiers.answers.kinds import NumberTarget, Reading, TargetKind, hedge
from rsistore.trials.verifiers.answers.statements import Statement, main_clause
from rsistore.trials.verifiers.numbers import Tolerance

# Of processor time, so that the machine's load decides no score.
FORMULA_SECONDS = 5

_FUNCTIONS = r"sqrt|pi|sin|cos|tan|log|ln|exp"
_NOTATION = re.compile(
    rf"\\(?:[dt]?frac|{_FUNCTIONS}|infty|begin|left|cdot|times|cup|pm|binom|theta|alpha|[lg]eq?|in\b|\{{)"
    r"|[\w)}]\^[\w{(-]|sqrt\(|[√π]"
)
_ALGEBRA = re.compile(
    r"(?=.*\d)(?=.*[a-z])(?=.*(?:[+*/=]| - |[a-z]-\d|\d-\d+[a-z]))(?!.*[a-z]{2})[\da-z +*/=().,-]+"
)
_TUPLE = re.compile(r"[(\[][-\d./ ]+(?:,[-\d./ ]+)+[)\]]")
_DELIMITED = re.compile(r"\$\$?([^$]+)\$|\\[(\[](.+?)\\[)\]]")
_PROSE = re.compile(rf"(?<![\\\w{{])(?!(?:{_FUNCTIONS})\b)[A-Za-z]{{2,}}(?<![xyz])[,:]?\s+")


def is_formula(text: str) -> bool:
    return len(text) < 1000 and bool(
        _NOTATION.search(text) or _ALGEBRA.fullmatch(text) or _TUPLE.fullmatch(text)
    )


@dataclass
class FormulaTarget(TargetKind):
    latex: str
    tolerance: Tolerance

    opens_with_answer = False

    def read(self, statement: Statement, *, is_marked: bool) -> Reading | None:
        text = (
            statement.text.replace("**", "").strip("` ") if statement.text.count("**") > 1 else statement.text
        )
        if re.search(r"\bor\b", text) and not re.search(r"\bor\b", self.latex):
            return hedge(text)
        if not statement.is_delimited:
            text = main_clause(text)
            if delimited := _DELIMITED.findall(text):
                text = "".join(delimited[0 if is_marked else -1])
            else:
                text = _PROSE.split(text)[-1].strip("$` ").removesuffix(".")
                if not re.search(r"[\d\\^π]|^[a-z]\b", text):
                    return None
        return Reading(text, same_formula(text, self.latex, self.tolerance))


class NumberOrFormulaTarget(NumberTarget):
    """A number, which an output may also give as a formula such as 2^{10}."""

    def read(self, statement: Statement, *, is_marked: bool) -> Reading | None:
        reading = super().read(statement, is_marked=is_marked)
        if (
            is_marked
            and reading
            and not (reading.is_right or reading.is_hedged)
            and _NOTATION.search(reading.text)
        ):
            as_formula = FormulaTarget(str(self.wanted.value), self.tolerance)
            return as_formula.read(statement, is_marked=True) or reading
        return reading


@lru_cache(maxsize=4096)
def same_formula(given: str, wanted: str, tolerance: Tolerance) -> bool:
    given, wanted = _as_latex(given), _as_latex(wanted)
    if "".join(given.split()) == "".join(wanted.split()):
        return True
    return _worker.ask([given, wanted, float(tolerance.amount), float(tolerance.share), FORMULA_SECONDS])


def _as_latex(text: str) -> str:
    text = re.sub(r"(?<!\\)(?:sqrt|√) ?(?:\(([^()]*)\)|(\d+))", r"\\sqrt{\1\2}", text.strip("$ "))
    return re.sub(r"(?<![\\a-z])pi\b|π", r"\\pi ", text).replace("**", "^").replace("−", "-")


class _Worker:
    """Starts at the first question, and again after one that ran out of time."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None
        atexit.register(self._close)

    def ask(self, question: list[object]) -> bool:
        with self._lock:
            # Its own session keeps Ctrl-C from it. It ends when its input does.
            process = self._process = self._process or subprocess.Popen(
                [sys.executable, "-P", Path(__file__).with_name("formula_worker.py")],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                bufsize=0,
                start_new_session=True,
            )
            assert process.stdin and process.stdout
            try:
                process.stdin.write(json.dumps(question).encode() + b"\n")
                reply = process.stdout.read(1)
            except BrokenPipeError:
                reply = b""
            if not reply and (code := self._close()) != -signal.SIGPROF:
                raise ChildProcessError(f"could not compare formulas: math-verify ended with status {code}")
            return reply == b"1"

    def _close(self) -> int | None:
        process, self._process = self._process, None
        if not process:
            return None
        with process:
            process.kill()
        return process.returncode


_worker = _Worker()
