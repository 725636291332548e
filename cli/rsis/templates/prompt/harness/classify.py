"""Sends prompt.md and the task to the model, and prints its answer."""

import json
import os
import sys
import urllib.request
from pathlib import Path

messages = [
    {"role": "system", "content": Path("prompt.md").read_text("utf-8")},
    {"role": "user", "content": sys.stdin.read()},
]
request = urllib.request.Request(
    os.environ["OPENAI_BASE_URL"] + "/chat/completions",
    json.dumps({"model": os.environ["RSIS_MODEL"], "messages": messages}).encode(),
    {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"], "Content-Type": "application/json"},
)
with urllib.request.urlopen(request) as response:
    print(json.load(response)["choices"][0]["message"]["content"] or "")
