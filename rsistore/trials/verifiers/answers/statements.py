"""Where a text gives its answer: after a marker such as `Answer:`, or else in its prose."""

import re
import unicodedata
from collections.abc import Iterator
from typing import NamedTuple

# An output may have megabytes. Its answer is at its start or its end, and is short.
_ENDS = 10_000
_STATEMENT = 2_000
_MOST_MARKERS = 20

_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_THOUGHT_END = re.compile(r"</(?:think|thinking|reasoning|scratchpad)>|\[/THINK\]", re.I)
_THOUGHT_START = re.compile(r"<(?:think|thinking|reasoning|scratchpad)>|\[THINK\]", re.I)
# A base model goes on to invent the next question.
_NEXT_QUESTION = re.compile(r"\n(?:Q|Question|Problem):")
_MARKER = re.compile(
    r"""(?P<box>\\(?:boxed|fbox)\b\ ?)
    | <(?P<tag>answer|final_answer|final)>
    | (?P<key>"(?:final_)?answer"\ ?:\ ?)
    | (?P<hashes>\#\#\#\#\ ?(?=[-$\d.,/ ]+$|[^\n]+\Z))(?!(?:final\ |the\ )*answer)
    | (?<!this\ )(?<!that\ )(?<!wrong\ )(?<!incorrect\ )(?<!hope\ my\ )(?<!find\ the\ )
      \b(?:answer|(?:correct|right|best|final)\ (?:option|choice|letter|label|result))
      (?:\ (?:to|for)\ (?:the|this|your)\ \w+|\ here)?[*_]{0,2}
      (?:\ (?:is|would\ be|should\ be|must\ be|will\ be)\b(?:,?\ (?:therefore|thus|then),?)?[*_]{0,2}\ ?[:：]?
        |\ ?[:：=]|(?=\n))
    | \b(?:wait|actually|correction|sorry|oops|on\ second\ thought)[,:!.][^\n]{0,80}?
      \b(?:it's|it\ is|(?:it|that)\ (?:should|must)\ be|make\ that|I\ meant?)\b
    """,
    re.I | re.M | re.X,
)
# What follows such a marker is working or a remark, and not the answer.
_COMMENT = re.compile(
    r"\W*(?:because\b|(?:based|supported|derived|obtained|found|consistent) (?:on|by|from|in|with)\b"
    r"|(?:in)?correct(?:,| because| since)|let['’]s |let (?:us|me) |first, |step 1\b|to (?:find|solve) )",
    re.I,
)
_SENTENCE_END = re.compile(
    r"""(?<![ .][A-Z]\.)(?<!^[A-Z]\.)(?<!\b(?:St|Mt|Mr|Ms|Dr|Jr|vs)\.)(?<!\bMrs\.)(?<=[.!?。])[*"”]{0,2}\ +
    | (?<=[A-Z]\.)\ (?=(?:Or|But|So|The|This|That|Its?|However|Alternatively|Maybe|Perhaps|Options?|Wait)\b)
    | \n\s*""",
    re.X,
)
_MIGHT_BE = r"(?:could|might|may) (?:also |well )?be\b"
_SECOND_GUESS = re.compile(
    rf"\W*(?:(?:or|alternatively|maybe|perhaps|possibly)\b|(?:but )?(?:it|that|the answer) {_MIGHT_BE})", re.I
)
_CONCLUSION = re.compile(
    r"\W*(?:so|therefore|thus|hence|in (?:conclusion|summary|short|total)|overall)\b", re.I
)
_REASON = re.compile(
    r"(?<=\S),? (?:because|since|although|though|whereas|given that|due to)\b(?! (?:it )?(?:could|might|may))"
    r"|, (?:as|while|where|which(?! (?:is|gives|makes|equals|means) (?:\w+ )?\W?\d))\b(?! well)"
    r"| [—–-] (?=[^\W\d]{2})|—",
    re.I,
)
_ASIDE = re.compile(r", which [^,\d]{1,150}(,)(?= (?:the|is|was)\b)")
_BOLD = re.compile(r"\*\*([^*\n]{1,200})\*\*")
_TEXT_COMMAND = re.compile(r"\\(?:text(?:bf|it|rm)?|math(?:rm|bf)|mbox) ?\{([^{}]*)\}")
_MARKUP = re.compile(
    r"\*\*|`+(?:[a-z]+\n)?|\\[()\[\]]|(?<!\w)__|__(?!\w)|(?<!\S)\*(?=\w)|(?<=\w)\*(?![\w(\\])"
)

_NEGATION = re.compile(
    r"(?:\b(?:not|never|neither|nor|cannot|rather than|instead of|whether|if|unlike)|n['’]t)"
    r"(?: (?:a|an|the|be|is|it|in|by|necessarily|\w+ly|option|choice)\b)*[ (\"'$]*$",
    re.I,
)
_GUESSING = r"(?:(?:maybe|perhaps|possibly|even|else|also|option|choice|an?|the|about|slightly) )*"
# What stands between two answers when the text does not choose one.
_ALTERNATIVE = re.compile(
    rf"(?:[^.;:=]{{0,30}}\bor\b[ ,]*|.{{0,30}}\b{_MIGHT_BE} |[ ,/&)(-]*(?:(?:and|to) )?)"
    rf"{_GUESSING}[ ($€£\"']*",
    re.I,
)


class Statement(NamedTuple):
    """What follows a marker. `is_delimited` says that the marker also shows where the answer ends."""

    text: str
    is_delimited: bool = False


def visible(output: str) -> str:
    """The output without colour codes and private reasoning. Reasoning that never ends gives no answer."""
    text = _THOUGHT_END.split(_COLOUR.sub("", output))[-1]
    text = _THOUGHT_START.split(text, maxsplit=1)[0].strip()
    if len(text) > 2 * _ENDS:
        text = f"{text[:_ENDS]}\n\n{text[-_ENDS:]}"
    text = unicodedata.normalize("NFC", text).replace("\r\n", "\n")
    if (marker := _MARKER.search(text)) and (question := _NEXT_QUESTION.search(text, marker.end())):
        return text[: question.start()].strip()
    return text


def marked_statements(text: str) -> Iterator[Statement]:
    """The last one first, since a later answer corrects an earlier one."""
    markers = list(_MARKER.finditer(text))[-_MOST_MARKERS:]
    for index in reversed(range(len(markers))):
        marker = markers[index]
        rest = text[marker.end() : marker.end() + _STATEMENT]
        if marker["box"]:
            yield Statement(_joined_boxes(text, markers[: index + 1]), True)
        elif marker["tag"]:
            yield Statement(re.split(f"(?i)</{marker['tag']}>", rest)[0].strip(), True)
        elif marker["key"]:
            value = re.match(r'"((?:[^"\\]|\\.)*)"|\[[^]]*\]|[^,}\n]*', rest)
            assert value
            yield Statement(value[1] or value[0], True)
        elif not _COMMENT.match(rest) and (statement := _first_statement(rest)):
            yield Statement(statement)


def _joined_boxes(text: str, markers: list[re.Match[str]]) -> str:
    """The last box, with those that only a comma, `and` or `or` parts from it."""
    joined, start = _box(text, markers[-1].end())[0], markers[-1].start()
    for marker in reversed(markers[:-1]):
        content, end = _box(text, marker.end())
        between = plain(text[end:start]).replace("$", "")
        link = re.fullmatch(r"[\s,]*(?:(or)(?: maybe| possibly| perhaps)?|and)?\s*(?:\w ?= ?)?", between)
        if not (marker["box"] and link) or not between.strip():
            break
        joined, start = f"{content}{' or' if link[1] else ','} {joined}", marker.start()
    return joined


def _box(text: str, start: int) -> tuple[str, int]:
    if text[start : start + 1] != "{":
        bare = re.split(r"[$\s]", text[start : start + _STATEMENT])[0]
        return bare, start + len(bare)
    depth = 0
    for brace in re.finditer(r"\\.|[{}]", text[start : start + _STATEMENT]):
        depth += {"{": 1, "}": -1}.get(brace[0], 0)
        if depth == 0:
            return text[start + 1 : start + brace.start()].strip(), start + brace.end()
    return "", start


def _first_statement(rest: str) -> str:
    if items := list_items(rest):
        return items
    first, *others = [part for part in sentences(rest) if plain(part).strip("$: ")][:2] or [""]
    return f"{first.rstrip('.')} or {others[0]}" if others and _SECOND_GUESS.match(others[0]) else first


def list_items(text: str) -> str | None:
    """The items of the Markdown list that the text starts with, parted by commas."""
    found = re.match(r"[\s*]*(?:^ *(?:\d+[.)]|[-*•]) +[^\n]+\n?){2,}", text, re.M)
    return ", ".join(re.findall(r"(?:\d+[.)]|[-*•]) +([^\n]+)", found[0])) if found else None


def sentences(text: str) -> list[str]:
    return [part.strip() for part in _SENTENCE_END.split(text) if part.strip()]


def prose_statements(text: str, *, opens_with_answer: bool) -> Iterator[str]:
    """Where text with no marker may give its answer, likeliest first.

    A fact is stated and then explained, while a calculation leads up to its result.
    """
    if not (parts := sentences(text)):
        return
    if len(parts) > 1 and _SECOND_GUESS.match(parts[-1]):
        parts[-2:] = [f"{parts[-2].rstrip('.')} or {parts[-1]}"]
    if len(parts[-1].split()) == 1 and not re.fullmatch(r"\d+\.", parts[-1]):
        yield parts[-1]
    if opens_with_answer:
        yield from (part for part in reversed(parts[1:]) if _CONCLUSION.match(part))
    if opens_with_answer or (
        len(parts[0].split()) == 1 and not re.fullmatch(r"\W*1[.)]\W*|.*:\W*|.*\d=.*", parts[0])
    ):
        yield parts[0]
    yield from (part for part in reversed(parts) if not part.endswith(":"))


def bold_part(statement: str) -> str | None:
    """The one part in bold, unless it is a heading."""
    parts = [part for part in _BOLD.findall(statement) if not part.endswith(":")]
    return parts[0] if len(parts) == 1 and f"{parts[0]}**:" not in statement else None


def plain(text: str) -> str:
    """Without Markdown, or LaTeX's commands for text."""
    return _MARKUP.sub("", _TEXT_COMMAND.sub(r"\1", _TEXT_COMMAND.sub(r"\1", text))).strip()


def main_clause(statement: str) -> str:
    """The statement without its asides, and without the reasons that follow it."""
    return _REASON.split(_ASIDE.sub(r"\1", statement), maxsplit=1)[0]


def is_negated(text: str, start: int) -> bool:
    return _NEGATION.search(text[max(start - 60, 0) : start]) is not None


def are_alternatives(between: str) -> bool:
    return len(between) < 80 and _ALTERNATIVE.fullmatch(between) is not None
