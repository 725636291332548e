"""The importer of Inspect AI's logs. A log is a job, and each epoch of a sample is a trial."""

import copy
import json
import math
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import zstandard

from rsistore import limits
from rsistore.errors import BadInput
from rsistore.exchange.importers.base import FoundJob, FoundTrial, reward_out_of
from rsistore.records.base import digest
from rsistore.records.imports import ImportedOutcome
from rsistore.records.lenient import Json, at, count_at, nano_usd_at, objects_at, parse_object, text_at
from rsistore.records.trials import Usage

_ZSTANDARD = 93  # as a zip file's method, which Python reads only from 3.14 on
_HEADERS = ("header.json", "_journal/start.json")  # the first is written when the run ends
_SAMPLE_FIELDS = ("id", "epoch", "input", "target", "scores", "error", "limit", "model_usage", "invalidation")
_GRADES = {"C": 1, "P": 0.5, "I": 0, "N": 0}
_WORDS = {"yes": 1, "true": 1, "no": 0, "false": 0}
_UNREADABLE = (
    OSError,
    ValueError,
    EOFError,
    RuntimeError,
    zipfile.BadZipFile,
    zlib.error,
    zstandard.ZstdError,
)


def read_logs(path: Path, scorer: str = "", out_of: float = 1) -> list[FoundJob]:
    """`scorer` names the score that counts, if that is not the log's main one."""
    if not path.exists():
        raise BadInput("file", f"there is no {path}", "give a log that `inspect eval` wrote, or its folder")
    paths = sorted([*path.rglob("*.eval"), *path.rglob("*.json")]) if path.is_dir() else [path]
    logs = ((one, _read_log(one, is_named=one == path)) for one in paths)
    if not (jobs := [_job(one, *log, scorer, out_of) for one, log in logs if log]):
        hint = "give an .eval or .json log that `inspect eval` wrote, by default in logs/"
        raise BadInput("empty", f"no log of Inspect was found in {path}", hint)
    return jobs


def _read_log(path: Path, *, is_named: bool) -> tuple[Json, list[Json]] | None:
    """The header and the samples. None for other JSON, such as the lists that Inspect keeps beside logs."""
    try:
        if path.suffix == ".eval" or zipfile.is_zipfile(path):
            header, samples = _read_archive(path)
        else:
            with path.open("rb") as file:
                header = parse_object(_bounded(file.read(limits.RECORD_BYTES + 1))) or {}
            samples = objects_at(header, "samples")
            if not header and (is_named or b'"eval"' in path.read_bytes()[:200]):
                raise ValueError("it is not a whole JSON object")
    except _UNREADABLE as error:
        hint = "give a whole log that `inspect eval` wrote; if it is still running, import it again later"
        raise BadInput("file", f"{path} cannot be read as a log of Inspect: {error}", hint) from error
    return (header, samples) if text_at(header, "eval", "task") else None


def _read_archive(path: Path) -> tuple[Json, list[Json]]:
    with zipfile.ZipFile(path) as archive:
        members = {
            member.filename: member for member in archive.infolist()
        }  # a later one replaces its namesake
        if not (header := next((members[name] for name in _HEADERS if name in members), None)):
            raise ValueError("it has no header")
        samples = []
        for name, member in members.items():
            if name.startswith("samples/") and name.endswith(".json"):
                sample = json.loads(_unpacked(archive, member))
                samples.append(
                    parse_object(json.dumps({key: at(sample, key) for key in _SAMPLE_FIELDS})) or {}
                )
        return parse_object(_unpacked(archive, header)) or {}, samples


def _unpacked(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes:
    if member.compress_type != _ZSTANDARD:
        with archive.open(member) as file:
            return _bounded(file.read(limits.RECORD_BYTES + 1))
    packed = copy.copy(member)
    packed.compress_type, packed.file_size = zipfile.ZIP_STORED, member.compress_size
    del packed.CRC  # it is that of the unpacked bytes
    with archive.open(packed) as file:
        reader = zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True)
        data = _bounded(reader.read(min(member.file_size, limits.RECORD_BYTES) + 1))
    if zlib.crc32(data) != member.CRC:
        raise ValueError(f"{member.filename} is damaged")
    return data


def _bounded(data: bytes) -> bytes:
    if len(data) > limits.RECORD_BYTES:
        raise ValueError(f"a part of it is larger than the limit of {limits.size_text(limits.RECORD_BYTES)}")
    return data


def _job(path: Path, header: Json, samples: list[Json], scorer: str, out_of: float) -> FoundJob:
    if not samples and header.get("status") == "success":
        raise BadInput("empty", f"{path} has no samples", "run the eval without `--no-log-samples`")
    samples.sort(key=lambda sample: (str(sample.get("id")), count_at(sample, "epoch") or 0))
    scores = [dict(_scores(sample)) for sample in samples]
    names = list(dict.fromkeys(name for own in scores for name in own))
    if scorer and scorer not in names:
        raise BadInput("usage", f"{path} has no score {scorer!r}", f"it has {', '.join(names) or 'none'}")
    chosen = scorer or _main_score(header, names)
    return FoundJob(
        name=path.stem,
        trials=[_trial(path, header, *both, chosen, out_of) for both in zip(samples, scores, strict=True)],
        source_id=text_at(header, "eval", "eval_id") or text_at(header, "eval", "task_id"),
        planned=count_at(header, "results", "total_samples") or _planned(header),
        configs=[at(header, "eval", "model_args") or {}],
    )


def _main_score(header: Json, names: list[str]) -> str:
    """A sample's first score may not be the log's, if a scorer failed on it."""
    headline = at(header, "results", "headline")
    scorer, score = text_at(headline, "scorer"), text_at(headline, "score")
    declared = (text_at(one, "name") for one in objects_at(header, "eval", "scorers"))
    return (
        next((name for name in (f"{scorer}.{score}", scorer, *declared, *names) if name in names), "") or ""
    )


def _planned(header: Json) -> int | None:
    ids = at(header, "eval", "dataset", "sample_ids")
    return len(ids) * (count_at(header, "eval", "config", "epochs") or 1) if isinstance(ids, list) else None


def _scores(sample: Json) -> Iterator[tuple[str, Any]]:
    """A scorer whose value is a table gives a score for each key, as SCORER.KEY."""
    scores = sample.get("scores")
    for name, score in scores.items() if isinstance(scores, dict) else ():
        if isinstance(value := at(score, "value"), dict):
            yield from ((f"{name}.{key}", part) for key, part in value.items())
        else:
            yield name, value


def _trial(path: Path, header: Json, sample: Json, scores: Json, chosen: str, out_of: float) -> FoundTrial:
    task, value = str(sample.get("id")), scores.get(chosen)
    error = (text_at(sample, "error", "message") or "").strip().partition("\n")[0][:300]
    limit = text_at(sample, "limit", "type")
    reason, reward = error or (limit and f"it reached its {limit} limit"), None
    outcome: ImportedOutcome = "scored"
    if sample.get("invalidation"):
        outcome, reason = "infra", "it was marked as invalid"
    elif value is None:  # Inspect leaves it out of its means, and does not say whose fault it was
        outcome = "interrupted" if "CancelledError" in error else "infra"
        reason = reason or "verifier: it gave no score"
    else:
        hint = "choose another score with `--set scorer=NAME`"
        reward = reward_out_of(_number(value), out_of, f"{path.name}: sample {task} has {value!r:.60}", hint)
    return FoundTrial(
        task,
        reward,
        name=f"{task}_epoch_{count_at(sample, 'epoch') or 1}",
        outcome=outcome,
        reason=reason,
        rewards=scores or None,
        usage=_usage(sample.get("model_usage")),
        agent=text_at(header, "eval", "solver"),
        model=text_at(header, "eval", "model"),
        task_digest=digest(_input_of(sample), sample.get("target")),
    )


def _input_of(sample: Json) -> object:
    """Without the messages' ids, which differ in every run."""
    return [(turn.get("role"), turn.get("content")) for turn in objects_at(sample, "input")] or sample.get(
        "input"
    )


def _number(value: object) -> float:
    """As Inspect reads a score, except that what it would count as 0 with a warning is no number."""
    if isinstance(value, str):
        value = _GRADES.get(value, _WORDS.get(value.lower(), value))
    with suppress(ValueError, OverflowError):
        if isinstance(value, str | int | float):
            return float(value)
    return math.nan


def _usage(by_model: object) -> Usage:
    """Inspect counts cached input apart from other input."""
    if not (used := list(by_model.values()) if isinstance(by_model, dict) else []):
        return Usage()

    def total(*keys: str) -> int:
        return sum(count_at(one, key) or 0 for one in used for key in keys)

    costs = [nano_usd_at(one, "total_cost") for one in used]
    return Usage(
        input_tokens=total("input_tokens", "input_tokens_cache_read", "input_tokens_cache_write"),
        cached_tokens=total("input_tokens_cache_read"),
        output_tokens=total("output_tokens"),
        nano_usd=None if None in costs else sum(cost or 0 for cost in costs),
    )
