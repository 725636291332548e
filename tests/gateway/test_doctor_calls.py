"""What `rsis doctor` says of a harness's calls, before any is paid for."""

import pytest

from support.metered import MeteredProject
from support.model_server import ModelServer

POST = 'curl -sS -H "authorization: Bearer $OPENAI_API_KEY" -d {} '


@pytest.fixture
def examine(tmp_path):
    def checks(run, *, code=0, price=(1, 2)):
        project = MeteredProject(tmp_path / "experiment", tmp_path / "home")
        with ModelServer(usd_per_million=price) as server:
            project.set_up(server, run=run.replace("PROVIDER", f"http://localhost:{server.port}/v1"))
            project.edit("rsis.toml", "127.0.0.1", "localhost")
            found = project.json("doctor", "--offline", code=code)["checks"]
            assert not server.requests and not project.receipts()
        return {check["name"]: (check["status"], check["message"]) for check in found}

    return checks


def test_a_call_that_reaches_the_gateway_is_not_sent_on_and_a_missing_price_is_named(examine):
    checks = examine("ask hello", price=None)
    assert checks["calls"][0] == "ok"
    assert checks["prices"][0] == "warning" and "openai/scripted" in checks["prices"][1]


def test_a_call_that_goes_round_the_gateway_is_named_and_refused(examine):
    status, message = examine(f"{POST} PROVIDER/chat/completions; ask hello")["calls"]
    assert status == "warning" and "goes round the gateway to localhost" in message


def test_a_path_and_a_model_that_are_not_served_are_named(examine):
    status, message = examine(f'{POST} "$OPENAI_BASE_URL/audio/speech"; RSIS_MODEL=other ask a', code=2)[
        "calls"
    ]
    assert status == "failed" and "/v1/audio/speech" in message and "'other' is not on offer" in message


def test_a_harness_that_never_calls_is_shown_with_its_last_words(examine):
    status, message = examine("echo no such module >&2; exit 1")["calls"]
    assert status == "warning" and message.endswith("reached the gateway (crashed: no such module)")
