"""The most that a request can use, read from the request alone."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from rsistore.gateway.apis.base import ModelRequest, decode_object, text
from rsistore.gateway.prices import Consumed
from rsistore.records.lenient import objects_at

# What a provider adds around the caller's text: its chat template, and its instructions on tool use.
_TEMPLATE_TOKENS = 128
_TURN_TOKENS = 8
_TOOL_USE_TOKENS = 1024
_IMAGE_TOKENS = 50_000
# Allowances for what no request bounds.
_HOSTED_USES = 10
_HOSTED_USE_TOKENS = 20_000

_INLINE_IMAGE = re.compile(rb'"data:image/|"(media_type|mime_?[tT]ype)":"image/')
_IMAGE = re.compile(rb'"type":"(input_image|image|image_url|computer_screenshot)"')
_FILE = re.compile(
    rb'"data:|"(media_type|mime_?[tT]ype|file_data|fileData|input_audio)":|"type":"item_reference"'
)
_REMOTE = re.compile(rb'"(\w*url|file_id|file_data|file_?[uU]ri)":"(?!data:)')
_ENCODED = re.compile(rb"[\w+/=-]{256,}")


class WorstCase(NamedTuple):
    """`unbounded` names what the request leaves open, for which `most` holds only an allowance."""

    most: Consumed
    unbounded: list[str]


def worst_case(request: ModelRequest, reply_tokens: int, window: int, recalled: int | None) -> WorstCase:
    """No tokenizer makes more than one token of a byte. `recalled` counts a stored history, if known."""
    tokens = request.size + _TEMPLATE_TOKENS + _TURN_TOKENS * len(request.messages) + (recalled or 0)
    tokens += _TOOL_USE_TOKENS * bool(request.fields.keys() & {"tools", "response_format", "output_config"})
    fills_window = recalled is None and any(map(request.fields.get, request.stored_fields))
    for part in _attachments(request):
        if _INLINE_IMAGE.search(part) or (_IMAGE.search(part) and b'"data:' not in part):
            tokens += _IMAGE_TOKENS - max(map(len, _ENCODED.findall(part)), default=0)
        elif _FILE.search(part):
            tokens -= max(map(len, _ENCODED.findall(part)), default=0)
            fills_window = True
        elif _is_remote(part):
            fills_window = True
    unbounded = []
    uses = sum(allowed or _HOSTED_USES for allowed in request.hosted_tools())
    if uses:
        unbounded.append("offers a tool that the provider runs, whose results may be of any length")
    if request.fields.get("fallbacks") or request.fields.get("models"):
        unbounded.append("lets the provider fall back on another model")
    edits = objects_at(request.fields, "context_management", "edits")
    if any(text(edit, "type").startswith("compact") for edit in edits):
        unbounded.append("lets the provider compact the context, which it bills beside the reply")
    tokens += window * fills_window + uses * _HOSTED_USE_TOKENS
    output = reply_tokens * request.choices() if request.generates else 0
    return WorstCase(Consumed(tokens, output, searches=uses, tiers=request.tiers()), unbounded)


def names_remote_content(request: ModelRequest) -> bool:
    """Whether it holds an image or a file by its address or id, and not inline."""
    return any(map(_is_remote, _attachments(request)))


def refers(request: ModelRequest) -> bool:
    """Whether it names anything that the provider must look up, and may not find."""
    return (
        any(map(request.fields.get, request.stored_fields))
        or bool(request.hosted_tools())
        or any(_REMOTE.search(part) or b'"item_reference"' in part for part in _attachments(request))
        or any("id" in item for item in objects_at(request.fields, "input"))
    )


def _is_remote(part: bytes) -> bool:
    """The result of a provider's own tool lists addresses, which nobody fetches again."""
    return bool(_REMOTE.search(part)) and not text(decode_object(part), "type").endswith("_tool_result")


def _attachments(request: ModelRequest) -> Iterator[bytes]:
    return (msgspec.json.encode(part) for message in request.messages for part in message.other_parts)
