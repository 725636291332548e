"""A gateway in front of a scripted provider, with a meter that only keeps a list."""

import json
import time
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection

from rsistore.errors import Stopped
from rsistore.gateway.server import Gateway
from rsistore.sandboxes.base import GatewayAccess
from support.model_server import ModelServer

KEY = "sk-real-0123456789abcdef"
HELLO = [{"role": "user", "content": "hello"}]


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

    def session(self, expected_prompt=None, **settings):
        model = self.server.settings(**settings)
        return self.gateway.session(model, "harness", expected_prompt=expected_prompt)

    def post(self, session, body, path="/v1/chat/completions", timeout=30):
        """The status and text of the gateway's answer. `body` is bytes, or anything that JSON can hold."""
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        with closing(HTTPConnection(self.gateway.host, self.gateway.port, timeout=timeout)) as connection:
            connection.request("POST", path, data, {"authorization": f"Bearer {session.token}"})
            response = connection.getresponse()
            return response.status, response.read().decode()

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
def open_rig(script="ok"):
    tab = Tab()
    with ModelServer(script) as server, Gateway(tab, {"OPENAI_API_KEY": KEY}) as gateway:
        yield Rig(server, gateway, tab)
