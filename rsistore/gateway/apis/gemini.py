"""Google's Gemini API. It names the model in the path, and takes each field in two spellings."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import Any, ClassVar

import msgspec

from rsistore.gateway import prices
from rsistore.gateway.apis.base import (
    CountReader,
    ModelRequest,
    ReplyReader,
    as_text,
    count,
    how_many,
    role_of,
    text,
    tiers_of,
)
from rsistore.gateway.failures import CallFailed
from rsistore.records.lenient import Json, at, count_at, objects_at
from rsistore.records.trajectories import Message, ToolCall

_FINISHES = {"STOP": "stop", "MAX_TOKENS": "length", "SAFETY": "content_filter"}
_STATUSES = {401: "UNAUTHENTICATED", 403: "PERMISSION_DENIED", 404: "NOT_FOUND", 429: "RESOURCE_EXHAUSTED"}
_HOSTED = ("googleSearch", "googleSearchRetrieval", "googleMaps", "urlContext", "codeExecution", "fileSearch")


class GeminiReader(ReplyReader):
    """A stream's events have the form of a whole reply."""

    def __init__(self, request: ModelRequest) -> None:
        super().__init__(request)
        self._usage: Any = None
        self._parts: list[Json] = []
        self._searches = 0

    def read_whole(self, body: Json) -> None:
        self.note_error(body.get("error"))
        self._usage = body.get("usageMetadata") or self._usage
        if at(body, "promptFeedback", "blockReason"):
            self.finish = "content_filter"
        for candidate in objects_at(body, "candidates"):
            queries = at(candidate, "groundingMetadata", "webSearchQueries")
            self._searches = max(self._searches, len(queries) if isinstance(queries, list) else 0)
            if not candidate.get("index"):
                self._parts += objects_at(candidate, "content", "parts")
                if reason := text(candidate, "finishReason").removesuffix("FINISH_REASON_UNSPECIFIED"):
                    self.finish = _FINISHES.get(reason, reason.lower())

    def consumed(self) -> prices.Consumed | None:
        usage = self._usage
        prompt = count(usage, "promptTokenCount") + count(usage, "toolUsePromptTokenCount")
        if not (prompt and self.finish):
            return None
        thoughts = count(usage, "thoughtsTokenCount")
        output = max(
            count(usage, "candidatesTokenCount") + thoughts, count(usage, "totalTokenCount") - prompt
        )

        def of(details: str, modality: str) -> int:
            kinds = objects_at(usage, details)
            return sum(count(kind, "tokenCount") for kind in kinds if kind.get("modality") == modality)

        parts = {
            prices.REASONING: thoughts,
            prices.AUDIO_INPUT: of("promptTokensDetails", "AUDIO"),
            prices.AUDIO_OUTPUT: of("candidatesTokensDetails", "AUDIO"),
            prices.IMAGE_OUTPUT: of("candidatesTokensDetails", "IMAGE"),
        }
        cached = min(count_at(usage, "cachedContentTokenCount") or 0, prompt)
        return prices.Consumed(prompt, output, cached, parts, self._searches, tiers_of(usage))

    def message(self) -> Message | None:
        return _turn("assistant", self._parts)


class GeminiRequest(ModelRequest):
    api = "gemini"
    reader: ClassVar[type[ReplyReader]] = GeminiReader
    stored_fields = ("cachedContent", "cached_content")

    @classmethod
    def asking(cls, messages: Sequence[Mapping[str, str]], reply_tokens: int) -> "GeminiRequest":
        turns = [(turn["role"].replace("assistant", "model"), {"text": turn["content"]}) for turn in messages]
        fields: Json = {
            "contents": [{"role": role, "parts": [part]} for role, part in turns if role != "system"]
        }
        if system := [part for role, part in turns if role == "system"]:
            fields["systemInstruction"] = {"parts": system}
        return cls("models/:generateContent", msgspec.json.encode(fields))

    @property
    def model(self) -> str:
        return self.path.removeprefix("models/").rpartition(":")[0]

    @property
    def action(self) -> str:
        return self.path.rpartition(":")[2]

    @property
    def stream(self) -> bool:
        return self.action == "streamGenerateContent"

    def read_messages(self) -> Iterator[Message]:
        if system := _get(self.fields, "systemInstruction"):
            yield _turn("system", _listed(at(system, "parts")))
        for turn in _listed(self.fields.get("contents")):
            parts = _listed(turn.get("parts"))
            for result in filter(None, (_get(part, "functionResponse") for part in parts)):
                answers, media = text(result, "id") or text(result, "name"), objects_at(result, "parts")
                yield Message("tool", as_text(at(result, "response")), "", (), answers, False, tuple(media))
            if rest := [part for part in parts if not _get(part, "functionResponse")]:
                yield _turn(role_of(turn), rest)

    def tools(self) -> list[Json]:
        tools = _listed(self.fields.get("tools"))
        return [one for tool in tools for one in _listed(_get(tool, "functionDeclarations")) or [tool]]

    def hosted_tools(self) -> list[int | None]:
        tools = _listed(self.fields.get("tools"))
        return [None for tool in tools for name in _HOSTED if _get(tool, name) is not None]

    def reply_tokens(self) -> int | None:
        return count(_get(self.fields, "generationConfig", "maxOutputTokens")) or None

    def choices(self) -> int:
        return how_many(_get(self.fields, "generationConfig", "candidateCount"))

    def limited(self, tokens: int, modern: bool) -> Json:
        return _configured(self.fields, "maxOutputTokens", tokens)

    def at_temperature(self, temperature: float, changes: Json) -> Json:
        return _configured(self.fields | changes, "temperature", temperature)

    def addressed(self, model_id: str) -> tuple[str, Json]:
        """Counts and batches repeat the model's name in their bodies."""
        name = {"model": f"models/{model_id}"}
        changes: Json = dict(name) if "model" in self.fields else {}
        if requests := objects_at(self.fields, "requests"):
            changes["requests"] = [request | name for request in requests]
        if isinstance(counted := self.fields.get(key := _key(self.fields, "generateContentRequest")), dict):
            changes[key] = counted | name
        return f"models/{model_id}:{self.action}", changes

    @staticmethod
    def error(failure: CallFailed) -> Json:
        status = _STATUSES.get(failure.status, "UNAVAILABLE" if failure.status >= 500 else "INVALID_ARGUMENT")
        return {"error": {"code": failure.status, "message": str(failure), "status": status}}


class GeminiCount(GeminiRequest):
    reader, free, generates = CountReader, True, False


class GeminiEmbeddingReader(GeminiReader):
    def read_whole(self, body: Json) -> None:
        super().read_whole(body)
        self.finish = "stop" if "embedding" in body or "embeddings" in body else None

    def message(self) -> None:
        return None


class GeminiEmbedding(GeminiRequest):
    reader, generates = GeminiEmbeddingReader, False

    def read_messages(self) -> Iterator[Message]:
        requests = objects_at(self.fields, "requests") or [self.fields]
        return (_turn("user", _listed(at(request, "content", "parts"))) for request in requests)


@cache
def _snake(name: str) -> str:
    return re.sub("[A-Z]", lambda capital: f"_{capital[0].lower()}", name)


def _key(fields: Any, name: str) -> str:
    return _snake(name) if isinstance(fields, dict) and _snake(name) in fields else name


def _get(value: Any, *names: str) -> Any:
    for name in names:
        value = at(value, _key(value, name))
    return value


def _listed(value: Any) -> list[Json]:
    """The API takes one object where it documents a list."""
    return [value] if isinstance(value, dict) else objects_at(value)


def _configured(fields: Json, name: str, value: float) -> Json:
    config = fields.get(key := _key(fields, "generationConfig"))
    config = config if isinstance(config, dict) else {}
    return {key: config | {_key(config, name): value}}


def _turn(role: str, parts: list[Json]) -> Message:
    said, thought, calls, others = "", "", [], []
    for part in parts:
        if call := _get(part, "functionCall"):
            name = text(call, "name")
            calls.append(ToolCall(text(call, "id") or name, name, as_text(at(call, "args") or {})))
        elif "text" not in part:
            others.append(part)
        elif part.get("thought"):
            thought += text(part, "text")
        else:
            said += text(part, "text")
    return Message(role, said, thought, tuple(calls), other_parts=tuple(others))
