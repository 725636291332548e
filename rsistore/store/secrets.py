"""Keeping the values of passed variables out of the store."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from urllib.parse import quote

from rsistore.errors import BadInput

_CREDENTIAL_NAME = re.compile(r"KEY|TOKEN(?!S)|SECRET|PASSW|CREDENTIAL", re.IGNORECASE)

# Masking a value such as "1" or "true" would mangle ordinary output, and would protect nothing.
_SHORTEST_VALUE = 8
_SHORTEST_CREDENTIAL = 6

MASK_START = b"[redacted:"


def is_credential(name: str) -> bool:
    return bool(_CREDENTIAL_NAME.search(name))


def unmask(data: bytes, values: Mapping[str, str]) -> bytes:
    """Put these variables' values back where they were masked, each in its plain form."""
    for name, value in values.items():
        data = data.replace(_mask_of(name), value.encode(errors="surrogateescape"))
    return data


def _mask_of(name: str) -> bytes:
    return MASK_START + f"{name}]".encode()


class Secrets:
    """Finds values as they are, JSON-escaped or URL-encoded. It cannot find any other disguise."""

    def __init__(self, values: Mapping[str, str]) -> None:
        self._names: dict[bytes, str] = {}
        for name, value in values.items():
            if len(value) >= (_SHORTEST_CREDENTIAL if is_credential(name) else _SHORTEST_VALUE):
                raw = value.encode(errors="surrogateescape")
                for form in (raw, json.dumps(value)[1:-1].encode(), quote(raw, safe="").encode()):
                    self._names[form] = name
        longest_first = sorted(self._names, key=len, reverse=True)
        self._pattern = re.compile(b"|".join(map(re.escape, longest_first)))
        self._overlap = max(map(len, self._names), default=0)

    def __bool__(self) -> bool:
        return bool(self._names)

    def mask(self, data: bytes) -> bytes:
        return self._pattern.sub(self._label, data) if self else data

    def mask_text(self, text: str) -> str:
        return self.mask(text.encode(errors="replace")).decode(errors="replace")

    def mask_stream(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        held = b""
        for chunk in chunks:
            held += chunk
            # A value may go on in the next chunk, so hold back the end, but never cut through a match.
            cut = max(len(held) - self._overlap, 0)
            for match in self._pattern.finditer(held) if self else ():
                if match.start() < cut < match.end():
                    cut = match.end()
            yield self.mask(held[:cut])
            held = held[cut:]
        yield self.mask(held)

    def occur_in(self, chunks: Iterable[bytes]) -> bool:
        seam = b""
        for chunk in chunks:
            if any(form in chunk or form in seam + chunk[: self._overlap] for form in self._names):
                return True
            seam = chunk[-self._overlap :]
        return False

    def guard(self, where: str) -> Callable[[bytes], None]:
        """A check for the pieces of something that must be stored as it is: it refuses a credential."""
        credentials = {form: name for form, name in self._names.items() if is_credential(name)}
        seam = b""

        def check(chunk: bytes) -> None:
            nonlocal seam
            for form, name in credentials.items():
                if form in chunk or form in seam + chunk[: self._overlap]:
                    hint = f"take it out; a harness reads ${name} from its environment"
                    raise BadInput("secret", f"{where} holds the value of {name}", hint)
            seam = chunk[-self._overlap :] if credentials else b""

        return check

    def _label(self, match: re.Match[bytes]) -> bytes:
        return _mask_of(self._names[match.group()])
