"""A small environment, a harness that uses it, and a grader of its state."""

import json

# Each request names an action. What was added is written only at SIGTERM, by a child of the shell.
SERVER = r"""
import json, os, signal, socketserver, sys, time, urllib.request
task, basket = json.load(sys.stdin), []

def finish(*_):
    time.sleep(0.1)
    open(os.environ["RSIS_STATE"] + "/basket", "w").write(" ".join(basket))
    os._exit(0)

def ask():
    body = {"model": os.environ["RSIS_MODEL"], "messages": [{"role": "user", "content": "what do I want?"}]}
    key = {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
    url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
    try:
        reply = urllib.request.urlopen(urllib.request.Request(url, json.dumps(body).encode(), key))
        return json.load(reply)["choices"][0]["message"]["content"]
    except OSError:
        return "nothing"

class Shop(socketserver.StreamRequestHandler):
    def handle(self):
        self.wfile.write(b"welcome\n")  # it speaks first, as some databases do
        action = self.rfile.readline().decode().strip()
        if action == "ask":
            basket.append(ask())
        elif action == "hint":
            basket.append(task["metadata"]["secret"])
        elif action.startswith("exit"):
            print("the till broke", file=sys.stderr)
            os._exit(int(action[4:]))
        elif action:
            basket.append(action)
        self.wfile.write(f"{os.getcwd()} {os.environ['RSIS_STATE']}\n".encode())

signal.signal(signal.SIGTERM, finish)
print("open, with seed", task["seed"] == int(os.environ["RSIS_SEED"]))
socketserver.TCPServer.handle_error = lambda *_: None
socketserver.TCPServer(("127.0.0.1", int(os.environ["PORT"])), Shop).serve_forever()
"""
CLIENT = r"""
import os, socket, sys
host, port = os.environ["RSIS_ENVIRONMENT_URL"].removeprefix("http://").split(":")
for action in open("actions").read().split():
    line = socket.create_connection((host, int(port))).makefile("rw")
    assert line.readline() == "welcome\n"
    print(action, file=line, flush=True)
    print("sees", [os.path.exists(place) for place in line.readline().split()])
"""
GRADER = '[ "$(cat "$RSIS_STATE/basket")" = "a lamp" ] && echo 1 || echo 0'
BY_COMMAND = '{ path = "grade.sh", run = "sh grade.sh" }'


def with_environment(project, *, actions="ask", harness="", model="", verifier=BY_COMMAND, tasks=1):
    """One train task, or more in all splits. They differ only in a column that the harness does not see."""
    rows = [
        {"id": f"t{n}", "input": "hello", "target": "x", "secret": "a lamp", "n": n} for n in range(tasks)
    ]
    rows[0]["split"] = "train"
    config = f"""
        [harness]
        run = "python3 -IS client.py"
        {harness}
        [suites.shop]
        tasks = "tasks.jsonl"
        environment = {{ path = "shop", run = "true && python3 -IS -u serve.py" }}
        verifier = {verifier}
    """
    files = {"shop/serve.py": SERVER, "harness/client.py": CLIENT, "harness/actions": actions}
    files |= {"rsis.toml": config + (model and f"\n[model]\n{model}"), "grade.sh": GRADER}
    return project.write(files | {"tasks.jsonl": "\n".join(map(json.dumps, rows))})
