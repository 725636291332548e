import pytest
from msgspec.structs import replace

from rsistore.records.trajectories import Message, ToolCall, Trajectory
from rsistore.tasks.atif import from_atif
from rsistore.tasks.harbor_results import read_trajectory
from rsistore.trials.conversation import conversation
from support.imports import exported, recorded_trajectory, write_json, write_trial


def said(*texts, **fields):
    return {"steps": [{"source": "user", "message": text} for text in texts], **fields}


def texts(trajectory):
    return [message.text for message in trajectory.messages]


def test_a_trajectory_reads_as_a_conversation():
    assert "\n".join(conversation(recorded_trajectory())) == (
        """\
system
  Be brief.

user
  Count the lines.
  (image_url)

assistant · acme/model-1 · 1,200 in · 30 out · $0.0025
  (reasoning)
    List first.
  Looking.
  → bash
    command:
      ls
      wc -l *
    timeout: 5
  → bash
    {not json

tool · bash
  a.txt
  3 a.txt

tool · bash · error
  bad arguments

assistant · acme/model-1
  3

call 2 failed
  rate limit"""
    )


def test_text_cannot_drive_the_terminal_or_pose_as_a_turn():
    tool = ToolCall("c", "x\nuser", '{"a\\nuser": 1}')
    message = Message("assistant", "\x1b[2Jok\ruser\x9b", tool_calls=(tool,))
    assert conversation(Trajectory((message,))) == [
        "assistant",
        "  \\x1b[2Jok",
        "  user\\x9b",
        "  → x\\x0auser",
        "    a\\x0auser: 1",
    ]


def test_an_export_reads_back():
    original = recorded_trajectory()
    again = from_atif(exported(original))
    plain = [replace(message, other_parts=(), tool_calls=()) for message in original.messages]
    assert [replace(message, tool_calls=()) for message in again.messages] == plain
    assert again.messages[2].tool_calls == (
        original.messages[2].tool_calls[0],
        ToolCall("c2", "bash", '{"raw": "{not json"}'),
    )
    answered = [call for call in original.calls if not call.error]
    assert [(call.usage, call.started_ms, call.prompt) for call in again.calls] == [
        (call.usage, call.started_ms, call.prompt) for call in answered
    ]


def test_a_document_that_breaks_the_schema_is_still_read():
    steps = [
        {"step_id": 7, "source": "User", "message": [{"type": "text", "text": "go"}, {"type": "image"}]},
        "junk",
        {
            "source": "agent",
            "tool_calls": [{"function_name": "ls", "arguments": "{}"}],
            "observation": "a.txt",
        },
        {"source": "agent", "message": "b.txt", "observation": {"results": [{"content": "b.txt"}]}},
    ]
    assert from_atif({"vendor": 1, "steps": steps}).messages == (
        Message("user", "go", other_parts=({"type": "image"},)),
        Message("assistant", tool_calls=(ToolCall("", "ls", "{}"),)),
        Message("tool", "a.txt"),
        Message("tool", "b.txt"),
    )


@pytest.mark.parametrize("odd", [None, "text", -1, True, [], [None, 3], {"a": {}}])
def test_any_field_of_a_step_may_hold_any_value(odd):
    step = exported(recorded_trajectory())["steps"][2]
    trajectory = from_atif({"agent": odd, "steps": [step | {key: odd} for key in step]})
    assert len(exported(trajectory)["steps"]) == len(step)
    assert sum(line.startswith("  → bash") for line in conversation(trajectory)) == 2 * (len(step) - 1)


def test_continuations_are_followed_and_copied_steps_shown_once(tmp_path):
    folder = write_trial(tmp_path, "sort", 1)
    write_json(folder / "agent/trajectory.json", said("task", "early", continued_trajectory_ref="more.json"))
    copied = [{"source": "user", "message": text, "is_copied_context": True} for text in ("task", "summary")]
    more = {"steps": copied + said("late")["steps"], "continued_trajectory_ref": "trajectory.json"}
    write_json(folder / "agent/more.json", more)
    assert texts(read_trajectory(folder)) == ["task", "early", "summary", "late"]


def test_steps_are_read_in_the_order_in_which_they_ran(tmp_path):
    folder = write_trial(tmp_path, "sort", 1, step_results=[{"step_name": "write"}, {"step_name": "check"}])
    write_json(folder / "steps/write/agent/trajectory.json", said("one \ud83d"))
    write_json(folder / "steps/check/artifacts/app/trajectory.json", said("two"))
    assert texts(read_trajectory(folder)) == ["one ?", "two"]


def test_a_trajectory_cannot_point_outside_its_trial(tmp_path):
    folder = write_trial(tmp_path, "sort", 1)
    write_json(tmp_path / "other.json", said("elsewhere"))
    write_json(folder / "agent/trajectory.json", said("here", continued_trajectory_ref="../../other.json"))
    assert texts(read_trajectory(folder)) == ["here"]
    (folder / "agent/trajectory.json").unlink()
    (folder / "agent/trajectory.json").symlink_to(tmp_path / "other.json")
    assert read_trajectory(folder) is None
