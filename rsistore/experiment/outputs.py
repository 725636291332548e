"""Reports, exported tables and bundles quote validation tasks, so no snapshot of a harness takes one in."""

import os
import re
from collections.abc import Mapping

from rsistore.store.folders import Found
from rsistore.store.frames import MAGIC

MARKDOWN_MARK = "<!-- written by rsis report -->"

_PAGE = rb"(?s)<!doctype html>.*<title>[^<]* campaign \d+ \S+ rsistore</title>"
_TABLE = (
    rb"(?:\xef\xbb\xbf)?campaign,(?:stage,split,suite|round,stage,gate|round,proposer|suite,tasks,baseline),"
    rb'|\{"campaign": \d+, (?:"stage": "[^"]*", "split"|"round": \w+, "(?:stage|proposer)"'
    rb'|"suite": "[^"]*", "tasks": \d+, "baseline"):'
)
_SUMMARY = rb"(?s)## .*" + MARKDOWN_MARK.encode()
_FORMS = {
    "bundle": re.escape(MAGIC),
    **dict.fromkeys(("html", "htm"), _PAGE),
    **dict.fromkeys(("csv", "jsonl", "ndjson"), _TABLE),
    **dict.fromkeys(("md", "markdown"), _SUMMARY),
}
_HEAD_BYTES = 2048


def without_outputs(files: Mapping[str, Found], committed: Mapping[str, int]) -> dict[str, Found]:
    """They are known by how they begin, so it does not matter who named, moved or piped one.

    A file that still has its stamp in `committed` was looked at then, and is not opened again.
    """
    remotes = tuple(
        name.removesuffix("rsistore.json")
        for name in files
        if name.endswith("/rsistore.json") and os.path.isdir(files[name].path.with_name("steps"))
    )
    return {
        name: file
        for name, file in files.items()
        if not name.startswith(remotes) and (committed.get(name) == file.stamp or not _is_output(name, file))
    }


def _is_output(name: str, file: Found) -> bool:
    if file.mode == "link" or not (form := _FORMS.get(name.rpartition(".")[2].lower())):
        return False
    with open(file.location, "rb", buffering=0) as opened:
        return bool(re.match(form, opened.read(_HEAD_BYTES)))
