"""What the server needs of an API."""

from collections.abc import Iterator
from typing import ClassVar, Protocol

import msgspec

from rsistore.gateway.chat import Answer, Chat, Json, Rejected


class Exchange(Protocol):
    """One request and its reply. A malformed body raises ValueError."""

    api: ClassVar[str]
    chat: Chat

    def __init__(self, body: bytes) -> None: ...

    def whole(self, answer: Answer) -> Json:
        """The reply, when it is not streamed."""

    def events(self, delta: Json) -> Iterator[bytes]:
        """The events for one chat completions delta."""

    def last_events(self, answer: Answer) -> Iterator[bytes]: ...

    def error_event(self, error: Rejected) -> bytes: ...

    @staticmethod
    def error(error: Rejected) -> Json: ...


def event(data: Json) -> bytes:
    """A server-sent event, named after its type if it has one."""
    name = f"event: {data['type']}\n" if "type" in data else ""
    return b"%bdata: %b\n\n" % (name.encode(), msgspec.json.encode(data))


def openai_error(error: Rejected) -> Json:
    kind = "server_error" if error.status >= 500 else "invalid_request_error"
    return {"error": {"message": str(error), "type": kind, "param": None, "code": error.code}}
