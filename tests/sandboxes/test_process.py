"""The process sandbox and its supervisors, when they are themselves disturbed."""

import contextlib

from rsistore.sandboxes.supervisor_pool import SupervisorPool
from support.containers import Box, Sleeper, eventually


def test_a_signal_to_the_process_group_ends_only_the_command(tmp_path):
    with Box("process", tmp_path) as box:
        assert box("kill -9 0")[:2] == ("crashed", 137)
        assert box("echo next").stdout == b"next\n"


def test_a_lost_supervisor_is_a_fault_and_is_replaced(tmp_path):
    sleeper = Sleeper()
    with Box("process", tmp_path) as box:
        ended = box(f"read -r _; kill -9 $PPID; {sleeper}", stdin=b"started\n")
        assert (ended.ending, bool(ended.fault)) == ("not_run", True)
        eventually(lambda: sleeper.count() == 0)
        assert box("echo next").stdout == b"next\n"


def test_a_variable_that_cannot_be_passed_is_a_fault(tmp_path):
    with Box("process", tmp_path) as box:
        assert "null byte" in box("true", env={"RSIS_TASK_ID": "a\0b"}).fault


def test_a_program_with_grace_cleans_up_first(tmp_path):
    script = "trap 'echo cleaned; exit' TERM; touch ready; while :; do sleep 0.02; done"
    with contextlib.closing(SupervisorPool()) as supervisors:
        ended = supervisors.run(
            ["/bin/sh", "-c", script],
            folder=tmp_path,
            env={},
            timeout=60,
            should_stop=(tmp_path / "ready").exists,
            grace=60,
        )
    assert (ended.ending, ended.stdout) == ("interrupted", b"cleaned\n")
