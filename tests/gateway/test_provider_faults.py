"""An outage is never taken for the harness's doing, and never for a free call."""

import json
import os
import resource
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from email.utils import formatdate
from types import SimpleNamespace

import pytest

from rsistore.errors import Stopped
from rsistore.gateway import failures
from rsistore.gateway.meter import CallCost
from rsistore.gateway.provider import Provider
from rsistore.gateway.throttle import RetryPolicy
from rsistore.records.settings import ModelSettings
from rsistore.records.trials import Usage
from support import provider_apis
from support.gateway import APIS, HELLO, KEY, open_rig, request_in, wait_until
from support.model_server import Hang, Raw, Request, Say, Status

OTHER = [{"role": "user", "content": "something else"}]


def test_a_rate_limit_is_waited_out_and_costs_nothing(rig):
    rig.server.queue(Status(429, retry_after=0.1), Status(429, retry_after=None))
    session = rig.session()
    assert session.complete(HELLO).text == "ok"
    calls = session.close()
    assert not calls.provider_failed
    assert calls.lost_ms >= 100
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
        (Status(503), 3, 0),
        (Status(500), 3, 3),
        (Status(401), 1, 0),
        (Status(404), 1, 0),
        (Status(400, "Your credit balance is too low"), 1, 0),
        (Status(400, "API key expired. Please renew the API key."), 1, 0),
        (Status(429, "insufficient_quota"), 1, 0),
        (Status(408), 3, 3),
        (Status(409), 3, 0),
        (Status(520), 3, 3),
        (Status(500, headers={"x-should-retry": "false"}), 1, 1),
        (Status(418, headers={"x-should-retry": "true"}), 3, 0),
        (Status(307, headers={"location": "/v1/chat/completions"}), 1, 0),
        (Hang(), 2, 2),
        (Say("one two", broken=True), 3, 3),
        (Raw({"choices": []}), 3, 3),
    ],
    ids=[
        "503",
        "500",
        "401",
        "404",
        "no credit",
        "expired key",
        "no quota",
        "408",
        "409",
        "520",
        "told not to",
        "told to",
        "redirect",
        "hang",
        "half a reply",
        "no choice",
    ],
)
def test_a_fault_that_lasts_is_a_provider_failure_of_unknown_cost(rig, fault, attempts, billed):
    rig.server.script = fault
    session = rig.session(timeout=0.1 if isinstance(fault, Hang) else 30)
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
    assert rig.post(session, {"messages": HELLO})[0] == 404
    assert rig.post(session, {"messages": then})[0] == 200
    assert session.close().provider_failed == failed


def test_an_agent_that_is_stopped_in_the_middle_of_a_healthy_call_had_no_outage(rig):
    rig.server.queue(Say("slow", delay=0.2), Hang())
    session = rig.session()
    session.complete(HELLO)
    with ThreadPoolExecutor() as threads:
        threads.submit(session.complete, OTHER)
        wait_until(lambda: len(rig.server.requests) == 2)
        assert not session.close().provider_failed


def test_a_stream_that_falls_silent_times_out(rig):
    gate = threading.Event()
    session = rig.session(timeout=0.3)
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


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("stream", [False, True])
def test_missing_usage_is_unknown_and_leaves_the_worst_case(rig, api, stream):
    rig.server.queue(Say("one two", usage=False))
    session = rig.session_in(api)
    assert rig.post(session, *request_in(api, stream))[0] == 200
    calls = session.close()
    assert (calls.usage, calls.provider_failed, calls.faults) == (Usage(calls=1), False, ())
    assert rig.tab.settled == {"0": None}


def begun(api, *then):
    """A stream that has reached its first word."""
    turn = provider_apis.Turn(Say(), ["one ", "two"], [], False, 2, 2)
    events = getattr(provider_apis, api)(Request({}, {}), turn)[1]
    first = next(index for index, event in enumerate(events) if provider_apis.has_words(event))
    return Raw([*events[: first + 1], *then])


def ended(reason):
    return {"choices": [{"index": 0, "delta": {}, "message": {"content": "half"}, "finish_reason": reason}]}


DONE = b"data: [DONE]\n\n"
ERROR = {"error": {"message": "it broke", "type": "server_error"}}
FAILED = {"status": "failed", "output": [], "error": {"code": "server_error", "message": "it broke"}}
OVERLOADED = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}
GOOGLE_ERROR = {"error": {"code": 500, "message": "it broke", "status": "INTERNAL"}}
BROKEN = {
    **{f"{api}: the connection drops": Say("one two", broken=True) for api in APIS},
    **{f"{api}: the stream just ends": begun(api) for api in APIS},
    **{f"{api}: half an event": begun(api, b'data: {"ty') for api in APIS},
    "chat: done, with no reason": begun("chat", DONE),
    "chat: an error event": begun("chat", ERROR, DONE),
    "chat: ends in an error": begun("chat", ended("error"), DONE),
    "chat: aborted": begun("chat", ended("abort"), DONE),
    "chat: whole, out of resources": Raw(ended("insufficient_system_resource")),
    "chat: whole, an error with status 200": Raw(ERROR),
    "responses: an error event": begun(
        "responses", {"type": "error", "code": "server_error", "message": "!"}
    ),
    "responses: failed": begun("responses", {"type": "response.failed", "response": FAILED}),
    "responses: whole, failed": Raw(FAILED),
    "responses: whole, cancelled": Raw({"status": "cancelled", "output": []}),
    "messages: an error event": begun("messages", OVERLOADED),
    "messages: stops with no reason": begun("messages", {"type": "message_stop"}),
    "messages: whole, with no reason": Raw(
        {"content": [{"type": "text", "text": "half"}], "stop_reason": None}
    ),
    "gemini: an error event": begun("gemini", GOOGLE_ERROR),
    "gemini: an error that is no event": begun("gemini", json.dumps(GOOGLE_ERROR, indent=1).encode()),
    "gemini: whole, with no reason": Raw({"candidates": [{"content": {"parts": [{"text": "half"}]}}]}),
}


@pytest.mark.parametrize("way", BROKEN)
def test_a_reply_that_is_broken_off_is_the_providers_failure(rig, way):
    api, whole = way.partition(":")[0], "whole" in way
    rig.server.script = BROKEN[way]
    session = rig.session_in(api)
    status, text = rig.post(session, *request_in(api, stream=not whole))
    assert (status, len(rig.server.requests)) == ((502, 3) if whole else (200, 1))
    assert "error" in text.strip().rpartition("\n\n")[2]
    calls = session.close()
    assert calls.provider_failed
    assert {(each.by, each.kind, each.sent) for each in calls.failures} == {("provider", "broken", True)}
    assert set(rig.tab.settled.values()) == {None}


def test_a_stream_whose_first_event_is_an_error_is_retried_unseen(rig):
    rig.server.queue(Raw([OVERLOADED]))
    status, text = rig.post(rig.session_in("messages"), *request_in("messages", stream=True))
    assert (status, "Overloaded" in text, rig.tab.charges[0]) == (200, False, CallCost(0, 0))


def test_a_stream_that_fails_for_its_request_is_the_callers_doing(rig):
    failed = FAILED | {"error": {"code": "context_length_exceeded", "message": "too long"}}
    rig.server.queue(begun("responses", {"type": "response.failed", "response": failed}))
    session = rig.session()
    assert "too long" in rig.post(session, *request_in("responses", stream=True))[1]
    assert not session.close().provider_failed


@pytest.mark.parametrize(("api", "status"), [("messages", 529), ("gemini", 503), ("responses", 429)])
def test_an_overload_costs_nothing(rig, api, status):
    rig.server.queue(Status(status), Status(status))
    session = rig.session_in(api)
    assert rig.post(session, *request_in(api))[0] == 200
    assert sum(charge.nano_usd for charge in rig.tab.charges) == rig.server.usd * 10**9
    assert [(each.retried, each.answered_later) for each in session.close().failures] == [(True, True)] * 2


def test_a_call_that_finds_no_file_descriptor_costs_nothing(rig):
    session, limits = rig.session(), resource.getrlimit(resource.RLIMIT_NOFILE)
    os.close(lowest_free := os.dup(0))
    resource.setrlimit(resource.RLIMIT_NOFILE, (lowest_free, limits[1]))
    try:
        with pytest.raises(Stopped, match="could not open a connection"):
            session.complete(HELLO)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    calls = session.close()
    assert {(each.by, each.sent) for each in calls.failures} == {("gateway", False)}
    assert (calls.provider_failed, set(rig.tab.charges)) == (True, {CallCost(0, 0)})


def test_the_providers_last_error_is_passed_on_and_the_client_is_told_not_to_retry(rig):
    rig.server.script = Raw(ERROR, 503, {"request-id": "req_1"})
    status, headers, body = rig.exchange(rig.session(), *request_in("chat"))
    assert (status, json.loads(body), headers["request-id"], headers["x-should-retry"]) == (
        503,
        ERROR,
        "req_1",
        "false",
    )


@pytest.mark.parametrize(
    ("headers", "body", "seconds"),
    [
        ({"retry-after": "300"}, "", 300),
        ({"retry-after": "9", "retry-after-ms": "1500"}, "", 1.5),
        ({"retry-after": "in a minute"}, "", 60),
        ({}, '{"retryDelay": "17s"}', 17),
        ({"retry-after": "0"}, "", None),
        ({"retry-after": "soon"}, "", None),
    ],
)
def test_the_wait_is_read_in_each_form_that_providers_give_it(headers, body, seconds):
    if headers.get("retry-after") == "in a minute":
        headers = {"retry-after": formatdate(time.time() + 60, usegmt=True)}
    assert failures.of_status(429, headers, body, "", False).wait == (
        seconds and pytest.approx(seconds, rel=0.05)
    )


def test_a_steady_rate_limit_is_waited_out_for_an_hour():
    busy, policy = failures.of_status(429, {}, "", "", False), RetryPolicy()
    assert policy.allows(busy, tries=70, waited=3500) and not policy.allows(busy, tries=70, waited=3601)
    assert policy.pause(1) <= 0.5 and 45 <= policy.pause(70) <= 60


def test_a_rate_limit_that_outlasts_the_patience_is_a_provider_failure():
    with open_rig(Status(429), RetryPolicy(patience=0.1)) as rig:
        session = rig.session()
        assert rig.post(session, {"messages": HELLO})[0] == 429
        assert session.close().provider_failed


def test_callers_slow_down_together_to_what_the_provider_allows(rig):
    room = threading.Semaphore(2)

    def two_at_a_time(request):
        if not room.acquire(blocking=False):
            return Status(429)
        time.sleep(0.02)
        room.release()
        return "ok"

    rig.server.script = two_at_a_time
    with ThreadPoolExecutor(30) as threads:
        assert {reply.text for reply in threads.map(lambda _: rig.session().complete(HELLO), range(30))} == {
            "ok"
        }
    assert len(rig.server.requests) < 30 * 3


@pytest.mark.parametrize(("patience", "hung"), [(0.1, False), (1.3, True)])
def test_a_caller_that_leaves_has_met_an_outage_only_after_a_real_silence(rig, patience, hung):
    session = rig.session()
    rig.server.queue(Hang())
    with pytest.raises(TimeoutError):
        rig.post(session, {"messages": HELLO}, timeout=patience)
    calls = session.close()
    [failure] = calls.failures
    assert (failure.by, failure.kind, failure.sent, calls.provider_failed) == (
        "caller",
        "abandoned",
        True,
        hung,
    )
    assert (calls.usage, rig.tab.settled) == (Usage(calls=1), {"0": None})


@pytest.mark.parametrize(
    ("fields", "answer"),
    [
        ({"credit balance": 1}, Status(400, "Unknown parameter: 'credit balance'")),
        ({"previous_response_id": "resp_none"}, Status(404, "not found")),
        ({"max_output_tokens": 10**6}, Status(429, "Request too large for this model")),
    ],
    ids=["words that the error quotes", "something that is not stored", "more than any minute allows"],
)
def test_an_error_that_the_request_asked_for_is_no_outage(rig, fields, answer):
    session = rig.session()
    rig.post(session, *request_in("responses"))
    rig.server.script = answer
    assert rig.post(session, *request_in("responses", **fields))[0] == answer.code
    calls = session.close()
    assert (calls.provider_failed, [(each.by, each.answers_before) for each in calls.failures]) == (
        False,
        [("caller", 1)],
    )


def test_callers_that_are_refused_alike_can_be_told_from_the_evidence(rig):
    def refused(message):
        rig.server.queue(Status(400, message))
        session = rig.session()
        rig.post(session, {"messages": HELLO})
        return session.close().failures[0]

    first, second, other = map(refused, ("lapsed, req_0123456789ab", "lapsed, req_ba9876543210", "too long"))
    assert first.error_digest == second.error_digest != other.error_digest
    assert not first.provider_recovered


@pytest.mark.parametrize("stream", [False, True])
def test_a_key_in_a_reply_or_in_its_headers_goes_no_further(rig, stream):
    rig.server.queue(Raw([ERROR | {"key": KEY}], headers={"seen": KEY}) if stream else Say(KEY), Say(KEY))
    session = rig.session()
    _, headers, body = rig.exchange(session, *request_in("chat", stream))
    assert b"redacted" in body and KEY not in repr((dict(headers), body, session.close()))


@pytest.mark.parametrize(
    ("api", "path"),
    [
        ("chat", "/v1/embeddings"),
        ("responses", "/v1/responses/compact"),
        ("gemini", "/v1alpha/models/scripted:generateContent"),
    ],
)
def test_a_kind_of_call_that_the_model_does_not_take_is_no_outage(rig, api, path):
    rig.server.script = Status(404)
    session = rig.session_in(api)
    assert rig.post(session, request_in(api)[0], path)[0] == 404
    calls = session.close()
    assert (calls.provider_failed, [fault.source for fault in calls.faults]) == (False, ["plumbing"])


def test_a_caller_that_gives_up_while_a_rate_limit_holds_it_back_has_met_an_outage(rig):
    session = rig.session()
    rig.gateway.throttles()[0].note_busy(30)  # as after another trial's 429
    with pytest.raises(TimeoutError):
        rig.post(session, {"messages": HELLO}, timeout=1.5)
    assert (session.close().provider_failed, rig.server.requests) == (True, [])


def test_calls_that_wait_side_by_side_lose_that_time_once(rig):
    session, began = rig.session(), time.monotonic()
    rig.gateway.throttles()[0].note_busy(0.4)
    with ThreadPoolExecutor(10) as threads:
        list(threads.map(lambda _: session.complete(HELLO), range(10)))
    assert session.close().lost_ms <= (time.monotonic() - began) * 1000


@pytest.mark.parametrize("code", ["image_too_large", "failed_to_download_image", "bio_policy"])
def test_a_response_that_fails_for_what_it_was_given_is_no_outage(rig, code):
    rig.server.script = Raw({"status": "failed", "error": {"code": code, "message": "no"}})
    session = rig.session()
    assert rig.post(session, *request_in("responses"))[0] == 400
    assert (session.close().provider_failed, len(rig.server.requests)) == (False, 1)


def test_a_proxys_password_goes_no_further(rig, monkeypatch):
    """The scripted server stands in for the proxy too, and refuses the tunnel."""
    address = f"127.0.0.1:{rig.server.port}"
    session = rig.session(api_base=f"https://{address}/v1")
    monkeypatch.setattr(session._default.provider, "_proxy", f"http://me:open-sesame@{address}")
    status, said = rig.post(session, {"messages": HELLO})
    assert status >= 500 and address in said
    assert "open-sesame" not in said + repr(session.close())


def test_a_clouds_credentials_are_masked_in_its_errors():
    translator = SimpleNamespace(describe=lambda model: ("bedrock", []))
    variables = {"AWS_SESSION_TOKEN": KEY, "AWS_REGION": "eu-central-1"}
    provider = Provider(ModelSettings("bedrock/any"), variables, translator, None)
    assert provider.secrets.mask_text(f"{KEY} eu-central-1") == "[redacted:AWS_SESSION_TOKEN] eu-central-1"
