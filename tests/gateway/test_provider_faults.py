"""An outage is never taken for the harness's doing, and never for a free call."""

import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from rsistore.errors import Stopped
from rsistore.gateway.meter import CallCost
from rsistore.records.trials import Usage
from support.gateway import HELLO, KEY, wait_until
from support.model_server import Hang, Raw, Say, Status

OTHER = [{"role": "user", "content": "something else"}]


def test_a_rate_limit_is_waited_out_and_costs_nothing(rig):
    rig.server.queue(Status(429), Status(429, retry_after=None))
    session = rig.session()
    assert session.complete(HELLO).text == "ok"
    calls = session.close()
    assert not calls.provider_failed
    assert calls.lost_ms >= 750
    assert [call.reply for call in calls.trajectory.calls] == [None, None, 1]
    assert calls.usage == Usage(1, 2, 0, 1, 4000)
    assert rig.tab.charges == [CallCost(0, 0), CallCost(0, 0), CallCost(3, 4000)]


def test_a_server_error_is_retried_and_its_worst_case_stands(rig):
    rig.server.queue(Status(500))
    session = rig.session()
    assert session.complete(HELLO).text == "ok"
    calls = session.close()
    assert not calls.provider_failed
    assert calls.usage == Usage(calls=2)
    assert rig.tab.charges == [rig.tab.reserved[0], CallCost(3, 4000)]


@pytest.mark.parametrize(
    ("fault", "attempts", "billed"),
    [
        (Status(429), 7, 0),
        (Status(500), 3, 3),
        (Status(401), 1, 0),
        (Status(404), 1, 0),
        (Status(400, "Your credit balance is too low"), 1, 0),
        (Hang(), 2, 2),
        (Say("one two", broken=True), 3, 3),
        (Raw({"choices": []}), 3, 3),
    ],
    ids=["429", "500", "401", "404", "no credit", "hang", "half a reply", "no choice"],
)
@pytest.mark.slow
def test_a_fault_that_lasts_is_a_provider_failure_of_unknown_cost(rig, fault, attempts, billed):
    rig.server.script = fault
    session = rig.session(timeout=0.3 if isinstance(fault, Hang) else 30)
    with pytest.raises(Stopped) as stopped:
        session.complete(HELLO)
    calls = session.close()
    assert stopped.value.kind == "provider"
    assert (calls.provider_failed, calls.stopped, calls.usage) == (True, None, Usage(calls=billed))
    assert len(rig.tab.reserved) == len(calls.trajectory.calls) == attempts >= len(rig.server.requests)
    assert list(rig.tab.settled.values()).count(None) == billed


def test_a_provider_that_is_down_costs_nothing(rig):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        session = rig.session(api_base=f"http://127.0.0.1:{unused.getsockname()[1]}/v1")
        with pytest.raises(Stopped, match="could not be reached"):
            session.complete(HELLO)
    assert session.close().provider_failed
    assert set(rig.tab.charges) == {CallCost(0, 0)}


@pytest.mark.parametrize("stream", [False, True])
def test_missing_usage_is_unknown_and_leaves_the_worst_case(rig, stream):
    rig.server.queue(Say("one two", usage=False))
    session = rig.session()
    assert rig.post(session, {"messages": HELLO, "stream": stream})[0] == 200
    calls = session.close()
    assert (calls.usage, calls.provider_failed, calls.faults) == (Usage(calls=1), False, ())
    assert rig.tab.settled == {"0": None}


def test_a_stream_that_ends_politely_but_early_is_broken(rig):
    chunk = {"id": "a", "created": 1, "model": "scripted", "object": "chat.completion.chunk"}
    rig.server.queue(Raw([chunk | {"choices": [{"index": 0, "delta": {"content": "half"}}]}]))
    session = rig.session()
    assert "[DONE]" not in rig.post(session, {"messages": HELLO, "stream": True})[1]
    assert session.close().provider_failed


def test_a_bad_request_is_the_harnesss_own_doing(rig):
    rig.server.queue(Status(400, "This model's maximum context length is 8 tokens"))
    session = rig.session()
    status, text = rig.post(session, {"messages": HELLO})
    assert status == 400
    assert "maximum context length" in text
    assert not session.close().provider_failed


@pytest.mark.parametrize(("then", "failed"), [(HELLO, False), (HELLO + OTHER, False), (OTHER, True)])
def test_only_an_answer_in_the_same_conversation_makes_up_for_a_failure(rig, then, failed):
    rig.server.queue(Status(404))
    session = rig.session()
    assert rig.post(session, {"messages": HELLO})[0] == 502
    assert rig.post(session, {"messages": then})[0] == 200
    assert session.close().provider_failed == failed


def test_a_call_that_hangs_at_close_is_a_provider_failure(rig):
    rig.server.queue(Hang())
    session = rig.session()
    with ThreadPoolExecutor() as threads:
        waiting = threads.submit(session.complete, HELLO)
        wait_until(lambda: rig.server.requests)
        calls = session.close()
        assert waiting.exception().kind == "interrupted"
    assert (calls.provider_failed, calls.usage) == (True, Usage(calls=1))
    assert rig.tab.settled == {"0": None}


def test_a_client_that_gives_up_on_a_hang_leaves_a_provider_failure(rig):
    session = rig.session()
    rig.server.queue(Hang())
    with pytest.raises(TimeoutError):
        rig.post(session, {"messages": HELLO}, timeout=0.3)
    wait_until(lambda: rig.tab.settled)
    assert session.close().provider_failed


def test_an_agent_that_is_stopped_in_the_middle_of_a_healthy_call_had_no_outage(rig):
    rig.server.queue(Say("slow", delay=0.5), Hang())
    session = rig.session()
    session.complete(HELLO)
    with ThreadPoolExecutor() as threads:
        threads.submit(session.complete, OTHER)
        wait_until(lambda: len(rig.server.requests) == 2)
        assert not session.close().provider_failed


def test_a_stream_that_falls_silent_times_out(rig):
    gate = threading.Event()
    session = rig.session(timeout=0.5)
    rig.server.script = Say("one two three", gate=gate)
    assert "silent" in rig.post(session, {"messages": HELLO, "stream": True})[1]
    gate.set()
    assert session.close().provider_failed


@pytest.mark.parametrize("status", [400, 401, 404])
def test_a_key_that_the_provider_quotes_goes_no_further(rig, status):
    rig.server.script = lambda request: Status(status, f"{request.key} is no good for {request.last}")
    session = rig.session()
    answer = rig.post(session, {"messages": HELLO})
    calls = session.close()
    assert rig.server.requests[0].key == KEY
    assert f"HTTP {status}" in calls.trajectory.calls[0].error
    assert KEY not in repr((answer, calls))
    assert "hello" not in repr((calls.failure, calls.faults))
