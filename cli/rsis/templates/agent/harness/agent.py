"""The model calls tools until it has an answer, which is printed."""

import json
import os
import sqlite3
import sys
import urllib.request
from pathlib import Path

MAX_STEPS = 8
SHOWN_ROWS = 30

database = sqlite3.connect(":memory:")
database.executescript(Path("shop.sql").read_text("utf-8"))


def schema():
    return "\n".join(sql for (sql,) in database.execute("SELECT sql FROM sqlite_master WHERE type = 'table'"))


def query(sql):
    rows = database.execute(sql).fetchmany(SHOWN_ROWS + 1)
    return json.dumps(rows[:SHOWN_ROWS]) + ("\n(more rows not shown)" if rows[SHOWN_ROWS:] else "")


def allow_reading_only(action, *_):
    reads = (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION)
    return sqlite3.SQLITE_OK if action in reads else sqlite3.SQLITE_DENY


TOOLS = {"schema": (schema, []), "query": (query, ["sql"])}


def definition(name, arguments):
    properties = {argument: {"type": "string"} for argument in arguments}
    function = {
        "name": name,
        "description": Path(f"tools/{name}.md").read_text("utf-8"),
        "parameters": {"type": "object", "properties": properties, "required": arguments},
    }
    return {"type": "function", "function": function}


def ask(messages):
    tools = [definition(name, arguments) for name, (_, arguments) in TOOLS.items()]
    request = urllib.request.Request(
        os.environ["OPENAI_BASE_URL"] + "/chat/completions",
        json.dumps({"model": os.environ["RSIS_MODEL"], "messages": messages, "tools": tools}).encode(),
        {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"], "Content-Type": "application/json"},
    )
    with urllib.request.urlopen(request) as response:
        return json.load(response)["choices"][0]["message"]


def use(call):
    try:
        tool, _ = TOOLS[call["name"]]
        return tool(**json.loads(call["arguments"] or "{}"))
    except (KeyError, TypeError, ValueError, sqlite3.Error) as error:
        return f"error: {type(error).__name__}: {error}"


def main():
    database.set_authorizer(allow_reading_only)
    prompt = Path("prompt.md").read_text("utf-8")
    messages = [{"role": "system", "content": prompt}, {"role": "user", "content": sys.stdin.read()}]
    for _ in range(MAX_STEPS):
        reply = ask(messages)
        if not reply.get("tool_calls"):
            print(reply["content"] or "")
            return
        messages.append(reply)
        for call in reply["tool_calls"]:
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": use(call["function"])})
    print("no answer: out of steps")


if __name__ == "__main__":
    main()
