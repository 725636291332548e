"""Prints the team whose keywords and examples share the most words with the message."""

import json
import re
import sys
from collections import Counter
from pathlib import Path

COMMON = {"the", "and", "our", "has", "have", "are", "there", "for", "from", "with", "can", "won", "doesn"}


def stems(text: str) -> set[str]:
    return {word[:4] for word in re.findall(r"[a-z]{3,}", text.lower()) if word not in COMMON}


known: dict[str, set[str]] = {}
for line in Path("keywords.txt").read_text("utf-8").splitlines():
    team, _, words = line.partition(":")
    known.setdefault(team, set()).update(stems(words))
for line in Path("examples.jsonl").read_text("utf-8").splitlines():
    example = json.loads(line)
    known.setdefault(example["target"], set()).update(stems(example["input"]))

teams_using = Counter(stem for own in known.values() for stem in own)
message = stems(sys.stdin.read())
print(max(known, key=lambda team: sum(teams_using[stem] ** -2 for stem in sorted(message & known[team]))))
