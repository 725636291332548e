"""The model uses the shop's tools and talks with the customer, until the customer leaves."""

import json
import os
import sys
import urllib.request
from pathlib import Path

MAX_STEPS = 20


def post(url, body, headers=()):
    headers = {"Content-Type": "application/json", **dict(headers)}
    with urllib.request.urlopen(urllib.request.Request(url, json.dumps(body).encode(), headers)) as response:
        return json.load(response)


def shop(path, **body):
    return post(os.environ["RSIS_ENVIRONMENT_URL"] + path, body)


def ask(messages, tools):
    body = {"model": os.environ["RSIS_MODEL"], "messages": messages, "tools": tools}
    key = {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
    return post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body, key)["choices"][0]["message"]


def main():
    tools, prompt = shop("/tools"), Path("prompt.md").read_text("utf-8")
    messages = [{"role": "system", "content": prompt}, {"role": "user", "content": sys.stdin.read()}]
    for _ in range(MAX_STEPS):
        messages.append(reply := ask(messages, tools))
        for call in reply.get("tool_calls") or ():
            result = shop("/call", name=call["function"]["name"], arguments=call["function"]["arguments"])
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": json.dumps(result)})
        if not reply.get("tool_calls"):
            print(said := reply["content"] or "")
            if (answer := shop("/say", text=said))["left"]:
                return
            messages.append({"role": "user", "content": answer["text"]})


if __name__ == "__main__":
    main()
