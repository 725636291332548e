"""Prints how many minutes a phrase such as "two days" comes to, with the words of two glossaries."""

import sys

words: dict[str, int] = {}
for name in ("general.txt", "domain.txt"):
    with open(name, encoding="utf-8") as lines:
        words.update((word, int(value)) for word, value in map(str.split, lines))
number, unit = sys.stdin.read().lower().split()
print(words.get(number, 0) * words.get(unit, 0))
