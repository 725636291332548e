"""A trajectory gives back each prompt, and grows with what is new in each call."""

import random

import msgspec
import pytest

from rsistore.gateway.recorder import Recorder
from rsistore.records.trajectories import Call, Message
from rsistore.records.trials import Usage
from support.gateway import HELLO, request_in


def record(calls):
    """Each call is its prompt and its reply."""
    recorder = Recorder()
    for prompt, reply in calls:
        places = recorder.add_prompt(prompt)
        recorder.add_call(Call("m", "chat", (), recorder.add_reply(reply, places), Usage(), 0, 0), places)
    return recorder.trajectory()


def prompt_of(trajectory, call):
    return [message for start, end in call.prompt for message in trajectory.messages[start:end]]


def conversation(turns, changing, name=""):
    history = []
    for turn in range(turns):
        history.append(Message("user", f"{name} step {turn}"))
        system = Message("system", f"It is turn {turn}." if changing == "system prompt" else "Be brief.")
        note = [Message("user", f"{turns - turn} turns are left.")] if changing == "last message" else []
        prompt = [system, *history, *note]
        history.append(Message("assistant", f"{name} did {turn}"))
        yield prompt, history[-1]


def side_by_side(turns, changing):
    pairs = zip(conversation(turns, changing, "a"), conversation(turns, changing, "b"), strict=True)
    return [call for pair in pairs for call in pair]


@pytest.mark.parametrize("calls_of", [conversation, side_by_side])
@pytest.mark.parametrize("changing", ["nothing", "system prompt", "last message"])
def test_two_hundred_turns_take_twice_the_space_of_one_hundred(calls_of, changing):
    short, long = (record(calls_of(turns, changing)) for turns in (100, 200))
    assert len(msgspec.json.encode(long)) < 2.1 * len(msgspec.json.encode(short))
    assert max(len(call.prompt) for call in long.calls) <= 5


def test_every_prompt_can_be_read_back():
    for seed in range(200):
        chance = random.Random(seed)
        pool = [Message(role, text) for role in ("user", "assistant") for text in "abc"]
        calls = [(chance.choices(pool, k=chance.randrange(7)), chance.choice(pool)) for _ in range(6)]
        trajectory = record(calls)
        assert [
            (prompt_of(trajectory, call), trajectory.messages[call.reply]) for call in trajectory.calls
        ] == calls


def test_calls_that_share_a_system_prompt_read_in_order():
    system = Message("system", "Be brief.")
    trajectory = record(([system, Message("user", n)], Message("assistant", n)) for n in "123")
    assert [message.text for message in trajectory.messages] == ["Be brief.", *"112233"]


def test_a_long_conversation_is_stored_once(rig):
    session, history = rig.session(), []
    for _ in range(20):
        history.append({"role": "user", "content": "go on"})
        history.append({"role": "assistant", "content": session.complete(history).text})
    trajectory = session.close().trajectory
    assert [message.text for message in trajectory.messages] == ["go on", "ok"] * 20
    assert [call.prompt for call in trajectory.calls] == [((0, 2 * turn + 1),) for turn in range(20)]


def test_an_attachment_that_is_nested_too_deeply_for_a_reader_is_cut(rig):
    part = {"type": "new"}
    for _ in range(500):
        part = {"type": "new", "inner": part}
    session = rig.session()
    assert (
        rig.post(session, *request_in("chat", messages=[*HELLO, {"role": "user", "content": [part]}]))[0]
        == 200
    )
    assert msgspec.json.encode(session.close().trajectory).count(b"inner") == 100
