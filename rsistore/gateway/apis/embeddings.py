"""OpenAI's embeddings."""

from collections.abc import Iterator

from rsistore.gateway.apis.base import ModelRequest, ReplyReader, as_text, count
from rsistore.gateway.prices import Consumed
from rsistore.records.lenient import Json
from rsistore.records.trajectories import Message


class EmbeddingsReader(ReplyReader):
    """The vectors are not recorded."""

    _tokens = 0

    def read_whole(self, body: Json) -> None:
        self.note_error(body.get("error"))
        self._tokens = count(body, "usage", "prompt_tokens") or count(body, "usage", "total_tokens")
        self.finish = "stop" if "data" in body else None

    def consumed(self) -> Consumed | None:
        return Consumed(self._tokens, 0) if self._tokens else None


class EmbeddingsRequest(ModelRequest):
    api = "embeddings"
    reader = EmbeddingsReader
    generates = False

    def read_messages(self) -> Iterator[Message]:
        given = self.fields.get("input")
        texts = given if isinstance(given, list) and all(isinstance(one, str) for one in given) else [given]
        return (Message("user", as_text(one)) for one in texts)
