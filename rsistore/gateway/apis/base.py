"""What the server needs of an API."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import ClassVar

import msgspec

from rsistore.gateway.chat import BadRequest, Chat, ChatAnswer, ChatTurn, Json

Conversations = dict[str, list[ChatTurn]]


class Exchange(ABC):
    """One request and its reply. `conversations` is kept for as long as the caller's token."""

    api: ClassVar[str]

    def __init__(self, body: bytes, conversations: Conversations) -> None:
        self.conversations = conversations
        # Building a Struct checks nothing, so what an API made of its request is read once more.
        self.chat = msgspec.convert(msgspec.to_builtins(self.read(body)), Chat)

    @abstractmethod
    def read(self, body: bytes) -> Chat:
        """Raises ValueError if the request is malformed, or asks for what the gateway does not offer."""

    @abstractmethod
    def whole(self, answer: ChatAnswer) -> Json:
        """The reply, when it is not streamed."""

    @abstractmethod
    def events(self, delta: Json) -> Iterator[bytes]:
        """The events for one chat completions delta."""

    @abstractmethod
    def last_events(self, answer: ChatAnswer) -> Iterator[bytes]: ...

    def error_event(self, error: BadRequest) -> bytes:
        return event(self.error(error))

    @staticmethod
    def error(error: BadRequest) -> Json:
        kind = "server_error" if error.status >= 500 else "invalid_request_error"
        return {"error": {"message": str(error), "type": kind, "param": None, "code": error.code}}


def event(data: Json) -> bytes:
    """A server-sent event, named after its type if it has one."""
    name = f"event: {data['type']}\n" if "type" in data else ""
    return b"%bdata: %b\n\n" % (name.encode(), msgspec.json.encode(data))
