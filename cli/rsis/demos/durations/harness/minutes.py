"""Prints how many minutes a phrase such as "2 hours and ten minutes" comes to."""

import os
import sys


def read_table(name: str) -> dict[str, int]:
    with open(name, encoding="utf-8") as lines:
        return {word: int(value) for word, value in map(str.split, lines)}


def guess(table: dict[str, int], place: int) -> int:
    """Like a model, it answers even when it does not know, and not the same way each time."""
    values = sorted(set(table.values()))
    return values[(int(os.environ["RSIS_SEED"]) >> 8 * place) % len(values)]


units, numbers = read_table("units.txt"), read_table("numbers.txt")
total = 0
for place, part in enumerate(sys.stdin.read().split(" and ")):
    number, unit = part.split()
    amount = int(number) if number.isdigit() else numbers.get(number) or guess(numbers, place)
    total += amount * (units.get(unit) or guess(units, place))
print(total)
