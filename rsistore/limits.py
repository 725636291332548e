"""The stated limits. docs/reference/configuration.md lists them for users."""

KIB = 1024
MIB = 1024 * KIB
GIB = 1024 * MIB

CONFIG_BYTES = 4 * MIB
TASK_FILE_BYTES = 100 * MIB
ROW_BYTES = 1 * MIB
SUITE_TASKS = 100_000

TREE_FILES = 20_000
TREE_BYTES = 2 * GIB
ATTACHED_FILES = 200_000

OUTPUT_BYTES = 4 * MIB
OUTPUT_FOLDER_FILES = 10_000
OUTPUT_FOLDER_BYTES = 1 * GIB
KEPT_LOG_BYTES = 64 * KIB

WORKSPACE_FILES = 200_000
CHANGE_FILES = 10_000
CHANGE_BYTES = 64 * MIB

STATE_FILES = 10_000
STATE_BYTES = 64 * MIB
SHOWN_STATE_CHARACTERS = 64 * KIB

SETUP_RESULTS = 16
SETUP_BYTES = 10 * GIB
NOTE_BYTES = 16 * KIB

RECORD_BYTES = 256 * MIB
DIFFED_FILE_BYTES = 1 * MIB


def size_text(size: int) -> str:
    for unit, name in ((GIB, "GiB"), (MIB, "MiB"), (KIB, "KiB")):
        if size >= unit:
            return f"{size / unit:.4g} {name}"
    return f"{size} bytes"
