"""One customer's orders, the tools that change them, and a model that plays the customer."""

import inspect
import json
import os
import sys
import urllib.request
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

MAX_TURNS = 8
CUSTOMER = """You are a customer who writes to a shop. Your customer number is {customer}. {wish}
Write one or two sentences at a time, and give details only when you are asked for them.
Once your request has been carried out or refused, answer only GOODBYE."""

task = json.load(sys.stdin)
orders = task["metadata"]["orders"]
# From the side of the model that plays the customer, the agent is the user.
messages = [
    {"role": "system", "content": CUSTOMER.format(**task["metadata"])},
    {"role": "user", "content": "How can I help?"},
    {"role": "assistant", "content": task["input"]},
]


def list_orders(customer):
    """List the orders of the customer with this number."""
    return orders if customer == task["metadata"]["customer"] else "no such customer"


def cancel(order):
    """Cancel the order with this number."""
    orders[order]["status"] = "cancelled"
    return orders[order]


def refund(order):
    """Pay back the order with this number."""
    orders[order]["status"] = "refunded"
    return orders[order]


def change_address(order, address):
    """Send the order with this number to another address."""
    orders[order]["address"] = str(address).strip(" .")
    return orders[order]


TOOLS = {tool.__name__: tool for tool in (list_orders, cancel, refund, change_address)}


def tools():
    def definition(name, tool):
        properties = {argument: {"type": "string"} for argument in inspect.signature(tool).parameters}
        parameters = {"type": "object", "properties": properties, "required": list(properties)}
        return {"name": name, "description": tool.__doc__, "parameters": parameters}

    return [{"type": "function", "function": definition(name, tool)} for name, tool in TOOLS.items()]


def call(name, arguments):
    """A bad call gets an error. If it ended this program, the trial would have no score."""
    try:
        return TOOLS[name](**json.loads(arguments))
    except (KeyError, TypeError, ValueError) as error:
        return f"error: {type(error).__name__}: {error}"


def say(text):
    if len(messages) > 2 * MAX_TURNS:
        return {"text": "", "left": True}
    messages.append({"role": "user", "content": str(text)[:2000].strip() or "(silence)"})
    request = urllib.request.Request(
        os.environ["OPENAI_BASE_URL"] + "/chat/completions",
        json.dumps({"model": os.environ["RSIS_MODEL_CUSTOMER"], "messages": messages}).encode(),
        {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"], "Content-Type": "application/json"},
    )
    with urllib.request.urlopen(request) as response:
        answer = json.load(response)["choices"][0]["message"]["content"] or "(silence)"
    messages.append({"role": "assistant", "content": answer})
    return {"text": answer, "left": "GOODBYE" in answer}


def save():
    """Written whole and then renamed, so that SIGTERM never leaves half a file."""
    state = Path(os.environ["RSIS_STATE"])
    (state / "orders.new").write_text(json.dumps(orders, indent=1), "utf-8")
    (state / "orders.new").replace(state / "orders.json")


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        result = {"/tools": tools, "/call": call, "/say": say}[self.path](**body)
        save()
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(result).encode())


save()
HTTPServer((os.environ["HOST"], int(os.environ["PORT"])), Handler).serve_forever()
