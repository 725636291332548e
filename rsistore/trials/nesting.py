"""JSON that is nested more deeply than parsers can follow. These functions read it without recursion."""

import re
from collections.abc import Iterator

_TOO_DEEP = 100  # Ruby's parser stops here, and others later
_STRING_OR_BRACKET = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|[][{}]', re.DOTALL)


def is_too_deep(text: bytes) -> bool:
    return len(text) > _TOO_DEEP and any(depth > _TOO_DEEP for _, depth in _brackets(text))


def without_inner_values(text: bytes) -> bytes:
    """The outermost object or list, with null in place of each that it holds."""
    pieces, start = [], 0
    for bracket, depth in _brackets(text):
        if depth == 2 and bracket[0] in b"[{":
            pieces.append(text[start : bracket.start()])
        elif depth == 2:
            start = bracket.end()
    return b"null".join([*pieces, text[start:]])


def _brackets(text: bytes) -> Iterator[tuple[re.Match[bytes], int]]:
    """Each bracket outside a string, with the depth of what it encloses."""
    depth = 0
    for found in _STRING_OR_BRACKET.finditer(text):
        if found[0] in (b"[", b"{"):
            depth += 1
            yield found, depth
        elif found[0] in (b"]", b"}"):
            yield found, depth
            depth = max(depth - 1, 0)
