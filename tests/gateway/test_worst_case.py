"""What is reserved for a call covers all that its request allows, and what it does not bound is named."""

import json

import pytest

from support.gateway import HELLO, request_in
from support.model_server import Say

CLAUDE = {"name": "anthropic/claude-sonnet-4-5", "usd_per_million": None}
WINDOW = 200_000
PICTURE = "data:image/png;base64," + "A" * 100_000


def reserved(rig, api="chat", settings=None, **fields):
    assert (
        rig.post(rig.session_in(api, **settings or {"max_tokens": 10}), *request_in(api, **fields))[0] == 200
    )
    return rig.tab.reserved[-1]


def with_part(part):
    return {"messages": [{"role": "user", "content": [part]}]}


def test_the_worst_case_covers_a_token_for_every_byte(rig):
    rig.session(max_tokens=10).complete([{"role": "user", "content": "\N{GRINNING FACE}" * 1000}])
    [worst] = rig.tab.reserved
    assert 4010 < worst.tokens < 4300
    assert worst.nano_usd == (worst.tokens - 10) * 1000 + 10 * 2000
    assert not rig.warnings


@pytest.mark.parametrize("url", [PICTURE, "https://pictures.invalid/cat.png"], ids=["inline", "by address"])
def test_a_picture_costs_the_same_whatever_its_bytes(rig, url):
    assert (
        50_000 < reserved(rig, **with_part({"type": "image_url", "image_url": {"url": url}})).tokens < 51_000
    )


@pytest.mark.parametrize(
    ("api", "fields"),
    [
        ("chat", with_part({"type": "image_url", "image_url": "data:application/pdf;base64,AAAA"})),
        ("chat", with_part({"type": "file", "file": {"file_id": "file-1"}})),
        (
            "messages",
            with_part({"type": "document", "source": {"type": "url", "url": "https://a.invalid/b"}}),
        ),
        ("chat", with_part({"type": "file", "file": {"file_id": "file-1", "filename": "a_tool_result"}})),
        ("responses", {"previous_response_id": "resp_of_another_day"}),
        ("responses", {"input": [{"id": "msg_1"}]}),
        ("gemini", {"cachedContent": "cachedContents/1"}),
        ("gemini", {"contents": [{"parts": [{"inline_data": {"mime_type": "video/mp4", "data": "AAAA"}}]}]}),
    ],
)
def test_a_file_or_a_stored_history_may_fill_the_window(rig, api, fields):
    assert reserved(rig, api, **fields).tokens > WINDOW


def test_a_history_that_this_trial_stored_counts_as_what_it_was(rig):
    rig.server.queue("word " * 900)
    session = rig.session(max_tokens=1000)
    first = json.loads(rig.post(session, {"input": HELLO}, "/v1/responses")[1])
    rig.post(session, {"input": "more", "previous_response_id": first["id"]}, "/v1/responses")
    assert 1900 < rig.tab.reserved[1].tokens < 2200
    assert session.close().trajectory.calls[1].prompt == ((0, 3),)


def test_each_choice_counts(rig):
    assert 5000 < reserved(rig, settings={"max_tokens": 1000}, n=5).tokens < 5300
    assert (
        5000
        < reserved(rig, "gemini", {"max_tokens": 1000}, generation_config={"candidate_count": 5}).tokens
        < 5300
    )


def test_a_count_of_choices_that_is_written_as_text_counts_too(rig):
    assert (
        reserved(rig, "gemini", {"max_tokens": 1000}, generationConfig={"candidateCount": "5"}).tokens > 5000
    )
    assert reserved(rig, settings={"max_tokens": 1000}, n="5").tokens > 5000


def test_a_limit_that_no_reply_can_reach_does_not_use_up_the_budget(rig):
    assert 400_000 < reserved(rig, settings={"name": "openai/gpt-5"}, max_tokens=10**9).tokens < 400_300


def test_a_listed_model_with_no_limit_may_write_its_longest_reply(rig):
    assert 128_000 < reserved(rig, settings={"name": "openai/gpt-5"}).tokens < 128_300
    assert not rig.warnings


def test_a_dearer_tier_is_reserved_at_its_own_rates(rig):
    listed = {"name": "openai/gpt-5", "usd_per_million": None, "max_tokens": 100_000}
    usual, quick = reserved(rig, settings=listed), reserved(rig, settings=listed, service_tier="priority")
    assert quick.nano_usd == pytest.approx(2 * usual.nano_usd, rel=0.01)


def test_cache_writes_and_searches_are_reserved(rig):
    tools = [{"type": "web_search_20250305", "name": "web_search", "max_uses": 3}]
    worst = reserved(rig, "messages", CLAUDE, tools=tools)
    assert worst.nano_usd == (worst.tokens - 2000) * 6000 + 2000 * 15_000 + 3 * 10**7


@pytest.mark.parametrize(
    ("api", "fields", "cause"),
    [
        ("chat", {}, "set the model's `max_tokens`"),
        (
            "responses",
            {"max_output_tokens": 99, "tools": [{"type": "web_search"}]},
            "a tool that the provider runs",
        ),
        ("chat", {"max_tokens": 9, "plugins": [{"id": "web"}]}, "a tool that the provider runs"),
        ("chat", {"max_tokens": 9, "tools": [{"type": "browser_search"}]}, "a tool that the provider runs"),
        ("messages", {"context_management": {"edits": [{"type": "compact_20260112"}]}}, "compact"),
        ("messages", {"fallbacks": [{"model": "larger"}]}, "another model"),
    ],
)
def test_a_call_that_cannot_be_bounded_is_named_once_and_before_it_is_sent(rig, api, fields, cause):
    rig.server.script = lambda request: Say(f"{len(rig.warnings)} warning")
    session = rig.session_in(api)
    assert all("1 warning" in rig.post(session, *request_in(api, **fields))[1] for _ in range(2))
    assert cause in rig.warnings[0]


def test_the_allowance_for_an_unlimited_reply_follows_the_longest_so_far(rig):
    rig.server.queue("word " * 9000)
    assert [reserved(rig, settings={"timeout": 30}).tokens // 1000 for _ in range(2)] == [4, 9]
