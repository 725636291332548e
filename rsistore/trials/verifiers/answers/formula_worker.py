"""A program that reads pairs of formulas, one pair a line, and writes 1 for each that is equal, or else 0."""

import json
import signal
import sys
from contextlib import suppress


def main() -> None:
    from math_verify import LatexExtractionConfig, parse, verify

    def parsed(latex: str) -> list[object]:
        # Its own time limits count wall-clock time, so they are off.
        return list(parse(f"\\boxed{{{latex}}}", [LatexExtractionConfig()], parsing_timeout=None))

    def are_equal(given: str, wanted: str, amount: float, share: float) -> bool:
        answer, target = parsed(given), parsed(wanted)
        if verify(target, answer, timeout_seconds=None):
            return True
        with suppress(Exception):  # most formulas are not numbers
            value, goal = (float(str(one[0].evalf())) for one in (answer, target))  # type: ignore[attr-defined]
            return bool(amount or share) and abs(value - goal) <= amount + share * abs(goal)
        return False

    replies, sys.stdout = sys.stdout, sys.stderr
    are_equal(r"\sqrt{4}x", "2x", 0, 0)  # loads what is imported late, outside any answer's time
    for line in sys.stdin:
        *question, seconds = json.loads(line)
        signal.setitimer(signal.ITIMER_PROF, seconds)  # with no handler, this ends the process
        equal = are_equal(*question)
        signal.setitimer(signal.ITIMER_PROF, 0)
        print(int(equal), end="", file=replies, flush=True)


if __name__ == "__main__":
    main()
