"""A call in an API that the provider does not speak.

litellm translates it, and sends the result back through the gateway under a token of its own. So what is
limited, metered and recorded is what the provider really gets and gives, and litellm never has the key.
"""

import secrets

import msgspec
from msgspec.structs import replace

from rsistore.gateway.apis.base import ModelRequest, text
from rsistore.gateway.apis.responses import ResponsesReader, ResponsesRequest
from rsistore.gateway.failures import CallFailed, HttpReply
from rsistore.gateway.metered import GatewayServices, MeteredModel, Served
from rsistore.gateway.relay import Headers, ReplyRelay, Write
from rsistore.gateway.worst_case import names_remote_content
from rsistore.records.lenient import Json, objects_at
from rsistore.store.secrets import Secrets

_BYTES_A_TOKEN = 4
_RUN_BY_LITELLM = ("mcp", "file_search", "code_interpreter", "advisor")


class Bridge:
    """One such call. `failure` is what the translated call met, which is on record already."""

    def __init__(self, model: MeteredModel, request: ModelRequest) -> None:
        self.model, self.request = model, request
        self.id = secrets.token_hex(8)
        self.failure: CallFailed | None = None

    def mark_failed_tools(self, translated: ModelRequest) -> None:
        """For the trajectory, since the provider's API may have no field for it."""
        failed = {message.tool_call_id for message in self.request.messages if message.is_error}
        translated.messages = [
            replace(message, is_error=True) if message.tool_call_id in failed else message
            for message in translated.messages
        ]

    async def cross(
        self, services: GatewayServices, token: str, write: Write | None, histories: dict[str, list[Json]]
    ) -> Served:
        """`histories` holds the session's Responses, by id, since the provider keeps none."""
        request = self.request
        if request.free:
            return _estimate(request)
        changes = _recalled(request, histories)
        check_translatable(request, changes)
        await self.model.start_translator()

        async def pass_on(headers: Headers, data: bytes) -> None:
            assert write
            if self.failure:  # litellm may close a broken stream as if it were whole
                raise self.failure
            await write(headers, data)

        inner = Secrets({"API_KEY": token})
        relay = ReplyRelay(request, write and pass_on, inner, Secrets({}))
        outgoing = self.model.provider.bridged(request, request.body(changes), services.origin, token)
        try:
            reply = await relay.run(services.client, outgoing, None)
        except CallFailed as failure:
            if self.failure:
                self.failure.reply, self.failure.delivered = None, False  # those were in the provider's API
                raise self.failure from None
            if not services.translator.ready or failure.kind == "unreachable":
                raise CallFailed("machine", 503, "litellm did not answer") from None
            raise CallFailed("unserved", 400, "litellm cannot translate the call", str(failure)) from None
        reader = relay.reader
        if isinstance(request, ResponsesRequest) and isinstance(reader, ResponsesReader) and reader.id:
            histories[reader.id] = [*changes.get("input", request.items()), *reader.items]
        return Served(reply, reader)


def check_translatable(request: ModelRequest, changes: Json) -> None:
    """litellm would fetch or run these on the host, outside the sandbox, or else drop them unseen."""
    fields = request.fields | changes
    tools = [
        *objects_at(fields, "tools"),
        *(t for i in objects_at(fields, "input") for t in objects_at(i, "tools")),
    ]
    if names_remote_content(request):
        what = "an image or a file that is not inline"
    elif fields.get("mcp_servers") or any(text(tool, "type").startswith(_RUN_BY_LITELLM) for tool in tools):
        what = "a tool that only the API's own provider runs"
    elif any(map(fields.get, request.stored_fields)):
        what = "content that only the API's own provider stores"
    elif request.path == "responses/compact" or (request.api == "gemini" and not request.generates):
        what = "this kind of call"
    else:
        return
    raise CallFailed("unserved", 400, f"the gateway cannot translate {what} for another provider")


def _recalled(request: ModelRequest, histories: dict[str, list[Json]]) -> Json:
    previous = text(request.fields, "previous_response_id")
    if not (isinstance(request, ResponsesRequest) and previous in histories):
        return {}
    return {"input": [*histories[previous], *request.items()], "previous_response_id": None}


def _estimate(request: ModelRequest) -> Served:
    """Another provider has no way to count without being paid."""
    tokens = request.size // _BYTES_A_TOKEN + 1
    body = msgspec.json.encode({"totalTokens" if request.api == "gemini" else "input_tokens": tokens})
    return Served(HttpReply(200, [("content-type", "application/json")], body), request.reader(request))
