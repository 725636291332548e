"""Asking each API for a reply that fits a JSON schema."""

from rsistore.gateway.apis.base import ModelRequest
from rsistore.gateway.provider import Provider
from rsistore.records.lenient import Json


def has_structured_output(provider: Provider) -> bool:
    """By litellm's list. For Anthropic's models, its usual flag also covers imitation by a tool."""
    flag = (
        "supports_native_structured_output" if provider.api.api == "messages" else "supports_response_schema"
    )
    return bool(provider.listed.get(flag))


def with_schema(request: ModelRequest, schema: Json) -> ModelRequest:
    named = {"name": "reply", "schema": schema, "strict": True}
    by_api: dict[str, Json] = {
        "chat": {"response_format": {"type": "json_schema", "json_schema": named}},
        "responses": {"text": {"format": {"type": "json_schema", **named}}},
        "messages": {"output_config": {"format": {"type": "json_schema", "schema": schema}}},
        "gemini": {
            "generationConfig": {"responseMimeType": "application/json", "responseJsonSchema": schema}
        },
    }
    return type(request)(request.path, request.body(by_api[request.api]))
