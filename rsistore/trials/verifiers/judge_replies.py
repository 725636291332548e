"""Reading the JSON object in a judge's reply, which may also quote the output and break JSON's rules."""

import json
import re
from collections.abc import Iterator

from rsistore.records.lenient import Json

_THOUGHTS = re.compile(r"\A\s*<think>.*?</think>", re.DOTALL)
_OPENING = re.compile(r"""\{\s*["']""")
_LONGEST_REPAIRED = 50_000  # characters


def read_reply(reply: str, key: str, graded: str) -> tuple[str, str] | None:
    """The value of `key` and the feedback, if one value is left once quotes from `graded` are set aside."""
    reply, graded = _THOUGHTS.sub("", reply), _squeezed(graded)
    own, is_broken, unquoted = [], False, reply
    for text, found in _objects(reply):
        if found is None:
            is_broken = True
        elif _squeezed(text) in graded:
            unquoted = unquoted.replace(text, "…")
        elif key in found:
            own.append(found)
    if is_broken:  # where a string ends is then a guess, so every mention of the key must agree
        if len(set(re.findall(rf"""["']{key}["']\s*:\s*["']?([^\s,"'}}]*)""", unquoted))) != 1:
            return None
        own = own or [found for found in _repaired(unquoted, graded) if key in found]
    values = {str(found[key]): str(found.get("feedback") or "") for found in own}
    return values.popitem() if len(values) == 1 else None


def _objects(reply: str) -> Iterator[tuple[str, Json | None]]:
    """Each outermost object with its text. None stands for one that is not valid JSON."""
    end = 0
    for opening in _OPENING.finditer(reply):
        if opening.start() >= end:
            try:
                found, end = json.JSONDecoder(strict=False).raw_decode(reply, opening.start())
            except (ValueError, RecursionError):
                yield "", None
            else:
                yield reply[opening.start() : end], found


def _repaired(reply: str, graded: str) -> list[Json]:
    import json_repair

    opening = _OPENING.search(reply)
    text = reply[opening.start() : reply.rfind("}") + 1] if opening else ""
    if len(text) > _LONGEST_REPAIRED or _squeezed(text) in graded:
        return []
    try:
        found = json_repair.loads(text)
    except (ValueError, RecursionError):
        return []
    return [one for one in (found if isinstance(found, list) else [found]) if isinstance(one, dict)]


def _squeezed(text: str) -> str:
    return "".join(text.split())
