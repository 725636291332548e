"""The demo's tasks, and the edits that it tries."""

import json
from itertools import product
from pathlib import Path
from typing import NamedTuple

from rsis.templates import files_below

_WORDS = ["two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"]
_NUMBERS = {word: value for value, word in enumerate(_WORDS, 2)} | {str(n): n for n in range(2, 12)}
_LARGE_UNITS = {"hours": 60, "days": 1440, "hrs": 60}
_SMALL_UNITS = {"minutes": 1, "mins": 1}
_EVERY = 11  # of all the phrases, which leaves about 200


class Edit(NamedTuple):
    message: str
    path: str
    old: str
    new: str

    def applied_to(self, text: str) -> str:
        return text.replace(self.old, self.new)


USEFUL = Edit(
    "learn the numbers up to ten",
    "numbers.txt",
    "three 3\n",
    "".join(f"{word} {_NUMBERS[word]}\n" for word in _WORDS[1:]),
)
USELESS = Edit("reword a comment", "minutes.py", "Like a model, it answers", "It answers")
HARMFUL = Edit("round to a quarter of an hour", "minutes.py", "print(total)", "print(15 * round(total / 15))")


def experiment_files() -> dict[str, bytes]:
    phrases = list(product(_NUMBERS, _LARGE_UNITS, _NUMBERS, _SMALL_UNITS))[::_EVERY]
    rows = (
        {
            "id": number,
            "input": f"{first} {large} and {second} {small}",
            "target": _NUMBERS[first] * _LARGE_UNITS[large] + _NUMBERS[second] * _SMALL_UNITS[small],
        }
        for number, (first, large, second, small) in enumerate(phrases, 1)
    )
    tasks = "".join(json.dumps(row) + "\n" for row in rows)
    return files_below(Path(__file__).parent / "durations") | {"tasks.jsonl": tasks.encode()}
