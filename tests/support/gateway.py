"""A gateway in front of a scripted provider, with a meter that only keeps a list."""

import json
import time
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from http.client import HTTPConnection

from rsistore.errors import Stopped
from rsistore.gateway.server import Gateway
from rsistore.gateway.throttle import RetryPolicy
from rsistore.sandboxes.base import GatewayAccess
from support.model_server import ModelServer
from support.provider_apis import EVERY_API

KEY = "sk-real-0123456789abcdef"
HELLO = [{"role": "user", "content": "hello"}]
KEYS = dict.fromkeys(("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY"), KEY)
QUICK = RetryPolicy(first_pause=0.002, longest_pause=0.02, patience=30)

# For each API: a model whose provider speaks it, its path, and the least that a request holds.
APIS = {
    "chat": ("openai/scripted", "/v1/chat/completions", {"messages": HELLO}),
    "responses": ("openai/scripted", "/v1/responses", {"input": HELLO}),
    "messages": ("anthropic/scripted", "/v1/messages", {"messages": HELLO, "max_tokens": 2000}),
    "gemini": (
        "gemini/scripted",
        "/v1beta/models/scripted:generateContent",
        {"contents": [{"role": "user", "parts": [{"text": "hello"}]}]},
    ),
}


def request_in(api, stream=False, **more):
    """The body and the path of a request."""
    _, path, body = APIS[api]
    if api == "gemini":
        return body | more, path.replace(
            ":generateContent", ":streamGenerateContent?alt=sse"
        ) if stream else path
    return body | ({"stream": True} if stream else {}) | more, path


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


class Tab:
    """A Meter in memory, with an optional cap in tokens."""

    def __init__(self, cap=None):
        self.cap = cap
        self.reserved = []
        self.settled = {}

    @property
    def charges(self):
        return [self.settled.get(str(number)) or worst for number, worst in enumerate(self.reserved)]

    def reserve(self, role, worst_case):
        if self.cap and sum(charge.tokens for charge in self.charges) + worst_case.tokens > self.cap:
            if len(self.settled) < len(self.reserved):
                return None
            raise Stopped("budget", "the budget is spent", "raise it")
        self.reserved.append(worst_case)
        return str(len(self.reserved) - 1)

    def settle(self, reservation, actual):
        assert reservation not in self.settled
        self.settled[reservation] = actual


@dataclass
class Rig:
    server: ModelServer
    gateway: Gateway
    tab: Tab
    warnings: list = field(default_factory=list)

    def session_in(self, api, **settings):
        """With a model whose provider speaks that API."""
        return self.session(**{"name": APIS[api][0]} | settings)

    def session(self, expected_prompt=None, **settings):
        model = self.server.settings(**settings)
        return self.gateway.session(model, "harness", expected_prompt=expected_prompt)

    def post(self, session, body, path="/v1/chat/completions", timeout=30):
        """The status and text of the gateway's answer. `body` is bytes, or anything that JSON can hold."""
        status, _, data = self.exchange(session, body, path, timeout=timeout)
        return status, data.decode()

    def exchange(self, session, body, path, headers=None, method="POST", timeout=60):
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        with closing(HTTPConnection(self.gateway.host, self.gateway.port, timeout=timeout)) as connection:
            connection.request(
                method, path, data, {"authorization": f"Bearer {session.token}"} | (headers or {})
            )
            response = connection.getresponse()
            return response.status, response.headers, response.read()

    def variables(self, session):
        return GatewayAccess(
            self.gateway.host, self.gateway.port, session.token, session.model.name
        ).variables()

    def openai(self, session):
        import openai

        return openai.OpenAI(base_url=self.variables(session)["OPENAI_BASE_URL"], api_key=session.token)

    def anthropic(self, session):
        import anthropic

        base_url = self.variables(session)["ANTHROPIC_BASE_URL"]
        return anthropic.Anthropic(base_url=base_url, api_key=session.token)


@contextmanager
def open_rig(script="ok", policy=QUICK, variables=KEYS):
    tab, warnings = Tab(), []
    with (
        ModelServer(script, speaks=EVERY_API) as server,
        Gateway(tab, variables, warnings.append, policy) as gateway,
    ):
        yield Rig(server, gateway, tab, warnings)
