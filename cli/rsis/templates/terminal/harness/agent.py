"""A small shell agent: the model writes a command, sees its output, and goes on until it is done."""

import json
import os
import re
import subprocess
import sys
import tempfile
import urllib.request
from pathlib import Path

MAX_STEPS = 15
COMMAND_SECONDS = 20
SHOWN_CHARACTERS = 4000


def ask(messages):
    request = urllib.request.Request(
        os.environ["OPENAI_BASE_URL"] + "/chat/completions",
        json.dumps({"model": os.environ["RSIS_MODEL"], "messages": messages}).encode(),
        {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"], "Content-Type": "application/json"},
    )
    with urllib.request.urlopen(request) as response:
        return json.load(response)["choices"][0]["message"]["content"] or ""


def run(command):
    # A file and not a pipe, which a command that starts a server would keep open.
    with tempfile.TemporaryFile("w+", errors="replace") as output:
        limited = ["timeout", "--kill-after=2", str(COMMAND_SECONDS), "bash", "-c", command]
        code = subprocess.call(limited, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
        output.seek(0)
        return f"exit code {code}\n{output.read(SHOWN_CHARACTERS)}"


def main():
    prompt = Path(__file__).with_name("prompt.md").read_text("utf-8")
    messages = [{"role": "system", "content": prompt}, {"role": "user", "content": sys.stdin.read()}]
    for _ in range(MAX_STEPS):
        reply = ask(messages)
        commands = re.findall(r"^```(?:bash|sh|shell)?\n(.*?)^```", reply, re.DOTALL | re.MULTILINE)
        if not commands:
            print(reply)
            return
        messages += [{"role": "assistant", "content": reply}, {"role": "user", "content": run(commands[-1])}]
    print(f"stopped after {MAX_STEPS} steps")


if __name__ == "__main__":
    main()
