"""What the gateway reads in a request and in its reply, whichever the API."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, ClassVar

import msgspec

from rsistore.gateway.failures import CallFailed
from rsistore.gateway.prices import Consumed
from rsistore.records.lenient import Json, at, count_at, parse_object
from rsistore.records.trajectories import Message

# The status that goes with an error inside a reply, by the error's type or code.
_STATUSES = {
    "invalid_request_error": 400,
    "invalid_prompt": 400,
    "context_length_exceeded": 400,
    "bio_policy": 400,
    "misalignment_policy_violation": 400,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
    "overloaded_error": 529,
}
_OBJECT, _RAW_FIELDS = msgspec.json.Decoder(Json), msgspec.json.Decoder(dict[str, msgspec.Raw])
_PINNED = ("model", "max_tokens", "max_completion_tokens", "max_output_tokens", "temperature")
_TEXT_PARTS = ("text", "input_text", "output_text", "summary_text", "reasoning_text", "refusal")


class ReplyReader(ABC):
    """Follows one reply. `finish` is stop, length, tool_calls, content_filter or the API's own word."""

    def __init__(self, request: "ModelRequest") -> None:
        self.request = request
        self.finish: str | None = None  # set once the reply is whole
        self.error: Json | None = None
        self.id: str | None = None

    @abstractmethod
    def read_whole(self, body: Json) -> None: ...

    def read_event(self, event: Json) -> bool:
        """Returns whether the caller gets it."""
        self.read_whole(event)
        return True

    @abstractmethod
    def consumed(self) -> Consumed | None:
        """None if the provider has not given its final count."""

    def message(self) -> Message | None:
        return None

    def note_error(self, error: Any) -> None:
        if error:
            self.error = error if isinstance(error, dict) else {"message": str(error)}

    def error_status(self) -> int:
        if "image" in text(self.error, "code").split("_"):  # Responses has 14 codes for a bad image
            return 400
        names = (text(self.error, key) for key in ("code", "type"))
        return count_at(self.error, "code") or next((_STATUSES[n] for n in names if n in _STATUSES), 502)


class ModelRequest(ABC):
    """A request as its caller wrote it. Whatever is not understood is left for the provider to judge."""

    api: ClassVar[str]
    reader: ClassVar[type[ReplyReader]]
    free: ClassVar[bool] = False  # providers do not charge for it
    generates: ClassVar[bool] = True
    stored_fields: ClassVar[tuple[str, ...]] = ()  # they name content that the provider keeps

    def __init__(
        self,
        path: str,
        body: bytes,
        headers: Sequence[tuple[str, str]] = (),
        query: str = "",
        version: str = "",
    ) -> None:
        """`path` follows the version. Raises ValueError or RecursionError unless `body` is an object."""
        self.path, self.headers, self.query, self.version = path, headers, query, version
        self.size = len(body)
        self.raw = _raw_fields(body)
        self.fields = decode_object(body) or {}
        if self.raw and not self.fields:
            raise ValueError("it is nested too deeply")

    @classmethod
    def asking(cls, messages: Sequence[Mapping[str, str]], reply_tokens: int) -> "ModelRequest":
        """A plain conversation, for the calls that rsistore makes by itself."""
        raise NotImplementedError

    @property
    def model(self) -> str | None:
        return None if self.fields.get("model") is None else str(self.fields["model"])

    @property
    def stream(self) -> bool:
        return self.fields.get("stream") is True

    @cached_property
    def messages(self) -> list[Message]:
        return list(self.read_messages())

    @abstractmethod
    def read_messages(self) -> Iterator[Message]: ...

    def tools(self) -> list[Json]:
        """A function has `name`, `description` and `parameters`. Any other tool is as it was sent."""
        return []

    def hosted_tools(self) -> list[int | None]:
        """For each tool that the provider runs by itself, the most uses that the request allows."""
        return []

    def reply_tokens(self) -> int | None:
        return None

    def choices(self) -> int:
        return 1

    def tiers(self) -> tuple[str, ...]:
        return tiers_of(self.fields)

    def reasons(self) -> bool:
        """Providers refuse a temperature for a request that does."""
        return False

    def limited(self, tokens: int, modern: bool) -> Json:
        """The fields that cap its reply. `modern` says that the provider is OpenAI itself."""
        return {}

    def at_temperature(self, temperature: float, changes: Json) -> Json:
        return {"temperature": temperature}

    def addressed(self, model_id: str) -> tuple[str, Json]:
        """Its path at the provider, and the fields that every call has changed."""
        return self.path, {"model": model_id}

    def body(self, changes: Json) -> bytes:
        """Every other field keeps its bytes and its place."""
        # Servers written in Go, such as ollama, would read a later "Model" in the place of "model".
        kept = {
            name: raw for name, raw in self.raw.items() if name in _PINNED or name.casefold() not in _PINNED
        }
        return msgspec.json.encode(kept | changes)

    @staticmethod
    def error(failure: CallFailed) -> Json:
        kind = "server_error" if failure.status >= 500 else "invalid_request_error"
        return {"error": {"message": str(failure), "type": kind, "param": None, "code": failure.code}}

    @classmethod
    def error_event(cls, failure: CallFailed) -> bytes:
        return event_bytes(cls.error(failure))


class CountReader(ReplyReader):
    """Follows the reply to a request that only counts tokens."""

    def read_whole(self, body: Json) -> None:
        self.finish = "stop"

    def consumed(self) -> None:
        return None


def decode_object(data: bytes | str) -> Json | None:
    try:
        return _OBJECT.decode(data)
    except (ValueError, RecursionError):
        return parse_object(data)  # slower, but it reads half of a surrogate pair


def _raw_fields(body: bytes) -> dict[str, msgspec.Raw]:
    try:
        return _RAW_FIELDS.decode(body)
    except msgspec.DecodeError:
        # JavaScript writes half of a surrogate pair when it cuts a text. Only Python's parser takes that.
        if not isinstance(fields := json.loads(body), dict):
            raise
    write = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode
    return {
        key.encode().decode(): msgspec.Raw(write(value).encode(errors="backslashreplace"))
        for key, value in fields.items()
    }


def event_bytes(data: Json) -> bytes:
    """A server-sent event, named after its type if it has one."""
    name = f"event: {data['type']}\n" if "type" in data else ""
    return b"%bdata: %b\n\n" % (name.encode(), msgspec.json.encode(data))


def count(value: Any, *keys: str) -> int:
    return count_at(value, *keys) or 0


def how_many(choices: Any) -> int:
    """Gemini and vLLM take a number that is written as text, too."""
    with suppress(ValueError):
        choices = float(choices) if isinstance(choices, str) else choices
    return count(choices) or 1


def text(value: Any, *keys: str) -> str:
    """Like `at`, in one call: it runs several times for each event of a stream."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, str) else ""


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()


def tiers_of(fields: Any) -> tuple[str, ...]:
    names = (text(fields, key).lower() for key in ("service_tier", "serviceTier", "speed", "inference_geo"))
    return tuple(filter(None, names))


def split_content(content: Any) -> tuple[str, tuple[Any, ...]]:
    """The text of a string or of a list of parts, and the parts that are not text."""
    if not isinstance(content, list):
        return as_text(content or ""), ()
    texts, others = [], []
    for part in content:
        if isinstance(part, dict) and part.get("type") not in _TEXT_PARTS:
            others.append({key: value for key, value in part.items() if key != "cache_control"})
        else:
            texts.append(part if isinstance(part, str) else text(part, "text") or text(part, "refusal"))
    return "\n".join(filter(None, texts)), tuple(others)


def role_of(turn: Json) -> str:
    role = text(turn, "role") or "user"
    return {"developer": "system", "model": "assistant", "function": "tool"}.get(role, role)


def function_of(tool: Json, schema: str = "parameters") -> Json:
    found = {key: at(tool, schema if key == "parameters" else key) for key in _FUNCTION_KEYS}
    return {key: value for key, value in found.items() if value is not None}


_FUNCTION_KEYS = ("name", "description", "parameters", "strict")


def merged(pieces: Iterable[Message]) -> Message:
    """One assistant's turn, from the pieces in which an API gives it."""
    listed = list(pieces)
    return Message(
        "assistant",
        "\n".join(piece.text for piece in listed if piece.text),
        "".join(piece.reasoning for piece in listed),
        tuple(call for piece in listed for call in piece.tool_calls),
        other_parts=tuple(part for piece in listed for part in piece.other_parts),
    )
