import pytest

from rsistore.proposers.base import TrainTrial
from rsistore.proposers.digests import digest, digests, tool_errors
from rsistore.proposers.replies import Unreadable, read_edit
from rsistore.records.trajectories import Message, ToolCall, Trajectory

NESTED = "Answer so:\n```json\n{}\n```\nAnd stop.\n"


@pytest.mark.parametrize(
    ("reply", "text"),
    [
        (f'<file path="p.md">\n{NESTED}</file>', NESTED),
        ('Try ```this```:\n```\nno\n```\n<file path="p.md">\nyes\n</file>\nDone.', "yes\n"),
        ('<file path="p.md">\nEnd with </file> always.\n</file>', "End with </file> always.\n"),
        ("Here:\n```markdown\nyes\n```", "yes\n"),
        (f"```\n{NESTED}```\nThat is all.", NESTED),
        ("````text\n```\nbare\n```\n````", "```\nbare\n```\n"),
        ("~~~\n```\n~~~", "```\n"),
        ("<think>\n```\nno\n```\n</think>\n```\nyes\n```", "yes\n"),
        ('<think>\n<file path="p.md">\nno\n</file></think><file path="p.md">yes</file>', "yes"),
    ],
)
def test_a_file_is_read_exactly(reply, text):
    assert read_edit(reply, ["p.md"]).files == {"p.md": text}


@pytest.mark.parametrize(
    "reply",
    [
        "",
        "I would mention the labels.",
        "```\ncut o",
        '<file path="p.md">\ncut o',
        '<file path="p.md">\none\n</file>\n<file path="p.md">\ntwo\n</file>',
        '<file path="p.md">\n<file path="q.md">\ninner\n</file>\n</file>',
        "The old one was\n```\nold\n```\nso now\n```\nnew\n```",
        "```\nSay:\n```\nbare\n```\nEnd.\n```",
        "<think>\n```\nmaybe\n```",
    ],
)
def test_what_is_not_plain_is_not_guessed(reply):
    with pytest.raises(Unreadable):
        read_edit(reply, ["p.md"])


def test_several_files_need_their_names():
    reply = '<hypothesis>both</hypothesis>\n<file path="a.py">\n```python\nx = 1\n```\n</file>\n'
    reply += '<file path="b.md">\nb\n</file>'
    assert read_edit(reply, ["a.py", "b.md"]) == ("both", {"a.py": "x = 1\n", "b.md": "b\n"})
    with pytest.raises(Unreadable):
        read_edit("```\nwhich?\n```", ["a.py", "b.md"])


def lesson(*messages, output=""):
    return TrainTrial("s/t", "in", ["out"], output, 0, "exited", "", "", 1, lambda: Trajectory(messages))


def tool_use(number, name, result):
    call = ToolCall(str(number), name, f'{{"step": {number}, "text": "{"x" * 5000}"}}')
    return Message("assistant", tool_calls=(call,)), Message("tool", result, tool_call_id=call.id)


def test_a_huge_trace_gives_a_bounded_digest_that_is_marked_as_cut():
    huge = lesson(*(m for n in range(500) for m in tool_use(n, "bash", "ok")), output="y" * 10**6)

    text = digest(huge)

    assert len(text) < 3000 and "characters cut" in text
    assert '"step": 498' in text and '"step": 499' in text and '"step": 497' not in text
    assert digests([huge] * 100, 5000).endswith("[… 98 more cut …]\n")


def test_failed_tool_calls_are_counted_by_kind():
    results = [("read", "Error: no file '/a'"), ("read", "Error: no file '/b/c'"), ("read", "no error here")]
    results += [("bash", "exit code 2"), ("bash", "exit code 0")]
    messages = [m for number, both in enumerate(results) for m in tool_use(number, *both)]

    assert tool_errors([lesson(*messages)]).splitlines()[1:] == [
        "2\tread\tError: no file …",
        "1\tbash\texit code …",
    ]
