"""The log that a Harbor task's tests leave, and what it shows of an outage."""

import re
from pathlib import Path

from rsistore import limits

TEST_LOG = "test-stdout.txt"
NO_TOOLS = "gave 0 after it failed to download its tools: suspected infrastructure"

# How apt, curl, wget, Git, pip, uv and npm report that they reached no server.
_DOWNLOAD_FAILED = re.compile(
    r"^(E: Failed to fetch |[WE]: .*(Temporary failure resolving|Could not resolve) "
    r"|curl: \((5|6|7|28|35|56)\) |wget: unable to resolve host "
    r"|fatal: unable to access 'http|error: Failed to (download|fetch)\b"
    r"|WARNING: Retrying \(Retry\(total=0,|npm (ERR!|error) network )",
    re.MULTILINE,
)
_TESTS_RAN = re.compile(
    r"^(=+ )?\d+ (failed|passed|errors?)\b.* in [\d.]+s|^Ran \d+ tests? in ", re.MULTILINE
)


def tail(path: Path, size: int) -> bytes:
    """A container may have written the file, so no link is followed."""
    if path.is_symlink() or not path.is_file():
        return b""
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - size))
        return file.read(size)


def could_not_download(logs: Path) -> bool:
    """Many test scripts install their test runner first, and write 0 if it then does not start."""
    log = tail(logs / TEST_LOG, limits.OUTPUT_BYTES).decode(errors="replace")
    tests_ran = (logs / "ctrf.json").exists() or _TESTS_RAN.search(log)
    return not tests_ran and bool(_DOWNLOAD_FAILED.search(log))
