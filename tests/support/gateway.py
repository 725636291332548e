"""A gateway in front of a scripted provider, with a meter that only keeps a list."""

from contextlib import contextmanager
from dataclasses import dataclass

from rsistore.errors import Stopped
from rsistore.gateway.server import Gateway
from rsistore.sandboxes.base import Door
from support.model_server import ModelServer

KEY = "sk-real-0123456789abcdef"


class Tab:
    """A Meter in memory, with an optional cap in tokens."""

    def __init__(self, cap=float("inf")):
        self.cap = cap
        self.reserved = []
        self.settled = {}

    @property
    def charges(self):
        return [self.settled.get(str(number)) or worst for number, worst in enumerate(self.reserved)]

    def reserve(self, role, worst_case):
        if sum(charge.tokens for charge in self.charges) + worst_case.tokens > self.cap:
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

    def variables(self, session):
        return Door(self.gateway.host, self.gateway.port, session.token, session.model.name).variables()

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
