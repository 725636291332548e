"""Forty callers, a provider with faults, and the real budget: the cap holds and the books agree."""

import asyncio
import json
import random
import time
from decimal import Decimal
from types import SimpleNamespace

import pytest

from rsistore.campaign.execution.budget_meter import BudgetMeter
from rsistore.gateway import metered
from rsistore.gateway.apis.chat import ChatRequest
from rsistore.gateway.apis.gemini import GeminiRequest
from rsistore.gateway.apis.messages import MessagesRequest
from rsistore.gateway.apis.responses import ResponsesRequest
from rsistore.gateway.failures import CallFailed
from rsistore.gateway.server import Gateway
from rsistore.records.base import DOLLAR
from rsistore.records.settings import Budget
from rsistore.rules.state import Spent
from support.gateway import APIS, KEYS, QUICK, request_in
from support.model_server import ModelServer, Say, Status

CALLERS = 40
REQUESTS = {kind.api: kind for kind in (ChatRequest, ResponsesRequest, MessagesRequest, GeminiRequest)}
REFUSALS = [Status(status, retry_after=0.001) for status in (400, 401, 404, 409, 429, 503, 529)]
LOSSES = [Status(500, retry_after=0.001), Say("word " * 30, broken=True), Say("word " * 30, usage=False)]


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(metered, "_POLL_SECONDS", 0.003)


def meter_of(usd):
    """The campaign's own, over a ledger that writes nothing."""
    ledger = SimpleNamespace(
        state=SimpleNamespace(summary=SimpleNamespace(spent=Spent(), campaign=None)),
        add_to_batch=lambda charge: charge.nonce,
        store=SimpleNamespace(sync=lambda: None),
    )
    return BudgetMeter(ledger, Budget(usd=usd), 0, CALLERS, time.monotonic)


async def spend(gateway, server, chance):
    """Each caller goes on until the budget stops it. Only the way to the provider is over HTTP."""

    async def discard(headers, data):
        pass

    async def caller(api, stream, longest):
        session = gateway.session(server.settings(name=APIS[api][0], max_tokens=longest), "harness")
        body, url = request_in(api, stream)
        version, _, rest = url[1:].partition("/")
        path, _, query = rest.partition("?")
        request = REQUESTS[api](path, json.dumps(body).encode(), (), query, version)
        while True:
            try:
                await session.serve(request, discard)
            except CallFailed as failure:
                if failure.code == "budget_spent":
                    return

    kinds = [
        (chance.choice(list(APIS)), chance.random() < 0.5, chance.choice([2, 6])) for _ in range(CALLERS)
    ]
    await asyncio.gather(*(caller(*kind) for kind in kinds))


def check(seed):
    chance, lossy = random.Random(seed), seed % 2
    cap = Decimal(chance.randrange(5, 60)) / 1000
    faults = REFUSALS + LOSSES * lossy
    # Output is what costs, and many replies are as long as they may be, so calls come near their worst case.
    with ModelServer("word " * 30, usd_per_million=(0.1, 200), speaks=APIS) as server:
        replies = (Say("word " * chance.choice([1, 30]), cached=chance.randrange(2)) for _ in range(200))
        server.queue(*(chance.choice(faults) if chance.random() < 0.25 else reply for reply in replies))
        with Gateway(meter := meter_of(cap), KEYS, policy=QUICK) as gateway:
            gateway._run(spend(gateway, server, chance))
    booked = Decimal(meter.spent.nano_usd) / DOLLAR
    assert server.usd <= booked <= cap, seed
    assert booked > cap - Decimal("0.002"), "the budget was there to be used"
    if not lossy:
        assert booked == server.usd, seed


def test_a_few_seeded_runs():
    for seed in range(4):
        check(seed)


@pytest.mark.long
@pytest.mark.slow
@pytest.mark.parametrize("first", range(0, 1000, 50))
def test_a_thousand_seeded_runs(first):
    for seed in range(first, first + 50):
        check(seed)
