"""Reading a request to OpenAI's Responses API."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Literal, NamedTuple

import msgspec

from rsistore.gateway.chat import (
    Chat,
    ChatTurn,
    ContentPart,
    Fields,
    FilePart,
    Function,
    Image,
    Invocation,
    Json,
    Thinking,
    Tool,
    ToolUse,
)

# A custom tool takes free text, so it is offered as a function of one string.
_FREE_TEXT = {"type": "object", "properties": {"input": {"type": "string"}}, "required": ["input"]}


class InputContent(Fields):
    type: Literal[
        "input_text", "output_text", "summary_text", "reasoning_text", "refusal", "input_image", "input_file"
    ]
    text: str = ""
    refusal: str = ""
    image_url: str = ""
    detail: str | None = None
    file_data: str = ""
    filename: str | None = None


class Item(Fields):
    type: Literal[
        "message",
        "reasoning",
        "function_call",
        "function_call_output",
        "custom_tool_call",
        "custom_tool_call_output",
    ] = "message"
    role: Literal["system", "developer", "user", "assistant"] = "user"
    content: str | list[InputContent] | None = None
    call_id: str = ""
    name: str = ""
    namespace: str | None = None
    arguments: str = ""
    input: str = ""
    output: str | list[InputContent] = ""
    summary: list[InputContent] = []
    encrypted_content: str | None = None


class ResponsesTool(Fields):
    type: str
    name: str = ""
    description: str | None = None
    parameters: Json | None = None
    strict: bool | None = None
    format: Json | None = None
    tools: "list[ResponsesTool]" = []


class Reasoning(Fields):
    effort: str | None = None


class TextOptions(Fields):
    format: Json | None = None
    verbosity: str | None = None


class ResponsesRequest(Fields):
    input: str | list[Item]
    instructions: str | None = None
    previous_response_id: str | None = None
    conversation: None = None
    store: bool | None = None
    model: str | None = None
    stream: bool | None = None
    max_output_tokens: int | None = None
    tools: list[ResponsesTool] | None = None
    tool_choice: str | Json | None = None
    parallel_tool_calls: bool | None = None
    temperature: float | None = None
    top_p: float | None = None
    reasoning: Reasoning | None = None
    text: TextOptions | None = None
    prompt_cache_key: str | None = None


class Offer(NamedTuple):
    """A tool as the caller defined it."""

    definition: ResponsesTool
    namespace: str | None


def offers(definitions: Iterable[ResponsesTool], namespace: str | None = None) -> dict[str, Offer]:
    """By the name that the model is given."""
    found: dict[str, Offer] = {}
    for definition in definitions:
        if definition.type == "namespace":
            found |= offers(definition.tools, definition.name)
        elif definition.type in ("function", "custom"):
            found[_flat_name(definition.name, namespace)] = Offer(definition, namespace)
        elif not definition.type.startswith("web_search"):
            raise ValueError(f"tools of type {definition.type} are not offered; define a function")
    return found


def conversation(request: ResponsesRequest, earlier: list[ChatTurn]) -> list[ChatTurn]:
    """The API splits one reply into items: reasoning, then text, then calls. They become one turn again."""
    turns: list[ChatTurn] = []
    for item in [Item(content=request.input)] if isinstance(request.input, str) else request.input:
        if item.type.endswith("_output"):
            turns.append(ChatTurn(role="tool", tool_call_id=item.call_id, content=_content(item.output)))
        elif item.type == "message" and item.role != "assistant":
            turns.append(ChatTurn(role=item.role, content=_content(item.content)))
        else:
            last = turns[-1] if turns else None
            if not last or last.role != "assistant" or (item.type == "message" and last.content):
                turns.append(ChatTurn(role="assistant"))
            _add(turns[-1], item)
    return earlier + [turn for turn in turns if turn.content is not None or turn.tool_calls]


def to_chat(request: ResponsesRequest, turns: list[ChatTurn], offered: dict[str, Offer]) -> Chat:
    text = request.text or TextOptions()
    chat = Chat(
        messages=([ChatTurn(role="system", content=request.instructions)] if request.instructions else [])
        + turns,
        model=request.model,
        stream=request.stream,
        max_tokens=request.max_output_tokens,
        temperature=request.temperature,
        top_p=request.top_p,
        reasoning_effort=request.reasoning.effort if request.reasoning else None,
        verbosity=text.verbosity,
        prompt_cache_key=request.prompt_cache_key,
    )
    if text.format and text.format.get("type") == "json_schema":
        schema = {key: value for key, value in text.format.items() if key != "type"}
        chat.response_format = {"type": "json_schema", "json_schema": schema}
    elif text.format and text.format.get("type") == "json_object":
        chat.response_format = text.format
    if offered:
        chat.tools = list(_tools(offered))
        chat.parallel_tool_calls, chat.tool_choice = request.parallel_tool_calls, request.tool_choice
        if isinstance(request.tool_choice, dict):
            chat.tool_choice = {"type": "function", "function": {"name": request.tool_choice.get("name")}}
    return chat


def _add(turn: ChatTurn, item: Item) -> None:
    if item.type == "message":
        turn.content = _content(item.content)
    elif item.type == "reasoning":
        turn.reasoning_content = "".join(part.text for part in item.summary) or None
        with suppress(ValueError):  # it did not come from the gateway
            turn.thinking_blocks = msgspec.json.decode(item.encrypted_content or "", type=list[Thinking])
    else:
        free_text = msgspec.json.encode({"input": item.input}).decode()
        arguments = item.arguments if item.type == "function_call" else free_text
        call = Invocation(name=_flat_name(item.name, item.namespace), arguments=arguments)
        turn.tool_calls = [*(turn.tool_calls or ()), ToolUse(type="function", id=item.call_id, function=call)]


def _content(content: str | list[InputContent] | None) -> str | list[ContentPart]:
    return list(map(_piece, content)) if content and isinstance(content, list) else str(content or "")


def _piece(part: InputContent) -> ContentPart:
    if part.type == "input_image":
        return ContentPart(type="image_url", image_url=Image(url=part.image_url, detail=part.detail))
    if part.type == "input_file":
        return ContentPart(type="file", file=FilePart(file_data=part.file_data, filename=part.filename))
    return ContentPart(type="text", text=part.text or part.refusal)


def _tools(offered: dict[str, Offer]) -> Iterator[Tool]:
    for name, (tool, _) in offered.items():
        function = Function(
            name=name, description=tool.description, parameters=tool.parameters, strict=tool.strict
        )
        if tool.type == "custom":
            function.parameters = _FREE_TEXT
            if grammar := (tool.format or {}).get("definition"):
                function.description = f"{tool.description or ''}\n\n`input` follows this grammar:\n{grammar}"
        yield Tool(type="function", function=function)


def _flat_name(name: str, namespace: str | None) -> str:
    return f"{namespace}__{name}" if namespace else name
