"""What the first release can decode. This description never changes: whatever does not fit it is format 2.

It shares no type with today's records, so that a change to them cannot reach it. Each shape is built on
first use. Every field is required, since that release wrote them all.
"""

from collections.abc import Callable
from decimal import Decimal
from functools import cache
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

_Count = Annotated[int, Meta(ge=0)]
_Positive = Annotated[int, Meta(gt=0, le=2**53)]
_Reward = Annotated[int, Meta(ge=0, le=1_000_000)]
_Text = Annotated[str, Meta(min_length=1)]
_Strings = tuple[str, ...]
_Split = Literal["train", "validation", "holdout"]
_Network = Literal["none", "host"]


def fits(name: str, data: bytes) -> bool:
    """Whether the release can decode `data`. `name` is a kind of record, an event's type or `task`."""
    if name not in SHAPES:
        return False
    try:
        _decoder(name).decode(data)
    except (ValueError, msgspec.MsgspecError, RecursionError):
        return False
    return True


@cache
def _decoder(name: str) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(SHAPES[name]())


def _part(check: Callable[[Any], object] | None = None, /, **fields: Any) -> Any:
    def __post_init__(self: Any) -> None:
        if check and not check(self):
            raise ValueError("the release refuses these values")

    namespace = {"__post_init__": __post_init__} if check else None
    return msgspec.defstruct(
        "Part", list(fields.items()), namespace=namespace, forbid_unknown_fields=True, gc=False
    )


def _many(item: Any) -> Any:
    return tuple[item, ...]


def _by_name(value: Any) -> Any:
    return dict[str, value]


def _from_one(most: int) -> Any:
    return Annotated[int, Meta(ge=1, le=most)]


# fmt: off
def _arms() -> Any:
    return _many(_part(commit=str, tree=str))


def _usage() -> Any:
    count = _Count | None
    return _part(calls=_Count, input_tokens=count, cached_tokens=count, output_tokens=count, nano_usd=count)


def _isolation() -> Any:
    return _part(sandbox=str, confined=bool, network=str, image=str | None, caveat=str | None)


def _model() -> Any:
    return _part(
        name=_Text, api_base=_Text | None, api_key_env=_Text | None, temperature=Decimal | None,
        max_tokens=_Positive | None, timeout=Decimal, trial_tokens=_Positive | None, prompt_file=_Text | None,
        usd_per_million=_part(input=Decimal, output=Decimal, cached=Decimal | None) | None,
    )


def _sign_off() -> Any:
    return _part(
        ref=Literal["last_kept", "frozen_candidate", "holdout_consumed"], old=str | None, new=str, plan=str,
        decision=str | None,
    )


def _terms() -> Any:
    proposer = _part(
        kind=Literal["llm", "command", "edits", "examples", "gepa"], model=_Text | _model() | None,
        run=_Text | None, path=_Text | None, program=_Text, timeout=Decimal, env=_Strings, unconfined=bool,
        mounts=_Strings, network=_Network | None, train_tasks=_Positive, count=_from_one(100_000) | None,
        patience=_Positive | None, max_growth=_Positive, check=_Text | None, smoke=bool, forbidden=_Strings,
        evaluations=Annotated[int, Meta(ge=0, le=10_000)], learn=_Text | None,
        learning=Literal["offline", "online"],
    )
    budget = _part(usd=Decimal | None, tokens=_Positive | None, trials=_Positive | None, hours=Decimal | None)
    return _part(budget=budget, version=str, proposer=proposer | None)


def _outcome() -> Any:
    return _part(
        result=Literal["keep", "discard", "quarantine", "undecided"], reason=str, commit=str | None,
        decision=str | None, question=str | None,
    )


def _analyses() -> Any:
    source = _part(name=str, store=str, head=str, suites=_Strings, baseline_arm=_Count, candidate_arm=_Count)
    return _part(
        checkpoints=_many(_Count), finalists=_many(_Count), modules=_by_name(_Strings), sources=_many(source),
        hybrids=_many(_part(modules=_Strings, arm=_Count | None)), control_trials=_Count,
    )


@cache
def gates() -> dict[str, Any]:
    """The settings of each gate. All are at version 1."""
    paired = {
        "alpha": Decimal, "cap": _from_one(100_000), "target": Decimal, "beta": Decimal, "margin": Decimal,
        "scope": Literal["comparison", "campaign"], "must_pass": _Strings,
    }
    bounded = _part(floor=Decimal, regressions=_Count, cost=Literal["tokens", "size"])
    return {
        "bank": _part(size=_from_one(1000), must_pass=_Strings),
        "cheaper": _part(**paired, cost=Literal["tokens", "usd", "size"], limit=Decimal | None),
        "holdout": _part(repeats=int),
        "paired": _part(**paired),
        "screened": _part(**paired),
        "sweep": _part(repeats=int, first=int, limit=int | None),
        "bounded-probe": bounded,
        "bounded-rerun": bounded,
        "bounded-holdout": bounded,
        "frontier-score": _part(repeats=_from_one(100)),
        "frontier-highest": _part(repeats=_from_one(100), candidates=_from_one(100)),
        "noise-band-calibration": _part(
            sweeps=_from_one(100), drop_unstable=bool, drop_slower_than=Decimal | None
        ),
        "noise-band-train": _part(),
        "noise-band-validation": _part(),
        "three-repeat": _part(batch=_from_one(1000), repeats=_from_one(1000), epsilon=Decimal),
        "self-judged": _part(batch=_from_one(1000)),
    }


def _knows_gate(spec: Any) -> bool:
    return spec.name in gates() and msgspec.convert(spec.settings, gates()[spec.name]) is not None


def _is_command_or_rubric(verifier: Any) -> bool:
    given = {name for name in ("path", "run", "model", "rubric") if getattr(verifier, name)}
    return given in ({"path", "run"}, {"model", "rubric"})


def _fits_sandbox(harness: Any) -> bool:
    cuts_network = harness.network == "none" and harness.sandbox in ("process", "harbor")
    return not cuts_network and not (harness.image and harness.dockerfile)


def _plan() -> Any:
    harness = _part(
        _fits_sandbox, run=_Text, path=_Text, setup=str, setup_inputs=_Strings, editable=_Strings,
        exclude=_Strings, sandbox=Literal["process", "bwrap", "docker", "harbor"], timeout=Decimal,
        env=_Strings, env_file=_Text, deterministic=bool, answers_by_tool=bool, image=_Text | None,
        dockerfile=_Text | None, mounts=_Strings, network=_Network | None, cpus=Decimal | None,
        memory_mb=_Positive, processes=_Positive,
    )
    verifier = _part(
        _is_command_or_rubric, path=_Text | None, run=_Text | None, model=_Text | _model() | None,
        rubric=_Text | None, timeout=Decimal,
    )
    share = Decimal | _Strings | None
    tasks = _many(_part(name=str, fingerprint=str, content=str, files=str | None))
    suite = _part(
        verifier=Literal["exact", "contains", "regex", "number"] | verifier, grader=str | None,
        split=_part(train=share, validation=share, holdout=share), train=tasks, validation=tasks,
        holdout=tasks, range=tuple[Decimal, Decimal] | None,
    )
    gate = _part(_knows_gate, name=str, version=Literal[1], settings=_by_name(Any))
    return _part(
        seed=int, harness=harness, suites=_by_name(suite), baseline=str | None, model=_model() | None,
        stages=_by_name(_part(gate=gate, splits=_many(_Split), moves=Literal["last_kept"] | None)),
        holdout=_part(repeats=_from_one(1000), reuse=_Text | None, approvers=_Strings, witness=_Text | None),
        images=_by_name(str),
        protocol=Literal[
            "default", "paired", "explore", "thorough", "screened", "banked", "cheaper", "noise-band",
            "three-repeat", "self-judged", "bounded", "frontier",
        ],
    )


def _receipt() -> Any:
    link = str | None
    return _part(
        plan=str, question=str, slot=_part(arm=_Count, draw=_Count, task=str), attempt=_Count, tree=str,
        task=str, seed=_Count, isolation=_isolation(), started_ms=_Count, elapsed_ms=_Count,
        ending=Literal[
            "exited", "crashed", "timeout", "output_limit", "token_limit", "not_run", "interrupted", "closed"
        ],
        faults=_many(_part(source=Literal["sandbox", "provider", "verifier", "plumbing"], detail=str)),
        exit_code=int | None, reward=_Reward | None, usage=_usage() | None, verifier_usage=_usage() | None,
        output=link, stderr=link, feedback=link, files=link, trajectory=link, metric=str | None,
        flags=_Strings,
    )


def _decision() -> Any:
    lift = _part(
        tasks=_Count, baseline=int, candidate=int, lift=int, low=int, high=int,
        finding=Literal["gain", "inconclusive", "loss"],
    )
    verdict = _part(
        result=Literal["keep", "discard", "quarantine", "measured"], reason=str, winner=_Count,
        means=_many(int), figures=_by_name(int), suites=_by_name(lift), tasks=_by_name(_Strings),
    )
    return _part(question=str, verdict=verdict, receipts=_Strings)


def _proposal() -> Any:
    return _part(
        campaign=_Count, round=_Count, proposer=str, parent=str, commits=_Strings, failure=str | None,
        prompt=str | None, reply=str | None, trajectory=str | None, usage=_usage() | None,
        isolation=_isolation() | None, sources=_Strings, reports=str | None,
    )


def _import() -> Any:
    files = _part(tree=str, originals=str)
    trial = _part(
        name=str, task=str, outcome=Literal["scored", "unscored", "infra", "interrupted"], reason=str | None,
        reward=_Reward | None, rewards=str, usage=_usage(), agent=str | None, model=str | None,
        task_digest=str | None, files=files,
    )
    return _part(
        source=Literal["harbor"], name=str, source_id=str | None, planned=_Count | None, files=files,
        trials=_many(trial),
    )


SHAPES: dict[str, Callable[[], Any]] = {
    "plan": _plan,
    "receipt": _receipt,
    "decision": _decision,
    "proposal": _proposal,
    "import": _import,
    "tree": lambda: _part(
        files=_by_name(_part(blob=str, mode=Literal["file", "executable", "link"], size=_Count))
    ),
    "commit": lambda: _part(tree=str, parents=_Strings, message=str, time_ms=_Count, git_revision=str | None),
    "question": lambda: _part(plan=str, campaign=_Count, stage=str, number=_Count, arms=_arms(), seed=str),
    "charge": lambda: _part(
        role=Literal["harness", "verifier", "proposer"], nonce=str, tokens=_Count, nano_usd=_Count | None,
        settles=str | None,
    ),
    "task": lambda: _part(id=str, input=str, target=Any, split=_Split | None, metadata=_by_name(Any)),
    # The events:
    "committed": lambda: _part(type=str, commit=str, moves_head=bool),
    "attached": lambda: _part(type=str, commit=str, tree=str),
    "started": lambda: _part(type=str, sign_off=_sign_off(), terms=_terms()),
    "amended": lambda: _part(type=str, terms=_terms()),
    "asked": lambda: _part(type=str, question=str),
    "recorded": lambda: _part(type=str, receipts=_Strings, elapsed_ms=_Count, adopted=bool, charges=_Strings),
    "proposed": lambda: _part(type=str, proposal=str),
    "rejected": lambda: _part(
        type=str, commit=str, result=Literal["discard", "quarantine"], reason=str, detail=str
    ),
    "round_ended": lambda: _part(type=str, round=_Count, outcome=_outcome()),
    "imported": lambda: _part(type=str, job=str),
    "decided": lambda: _part(type=str, decision=str, sign_off=_sign_off() | None),
    "frozen": lambda: _part(type=str, sign_off=_sign_off(), arms=_arms(), analyses=_analyses()),
    "holdout_opened": lambda: _part(type=str, sign_off=_sign_off(), look=_Count),
    "holdout_resumed": lambda: _part(type=str),
    "rollback_accepted": lambda: _part(type=str, witnessed_seq=_Count, witnessed_entry=str),
    "approved": lambda: _part(type=str, plan=str, candidate=str),
    "redacted": lambda: _part(type=str, blobs=_Strings, reason=str, lost=bool),
    "merged": lambda: _part(
        type=str, replaced=_Strings, originals=_Strings, questions=_Strings, receipts=_Strings,
        charges=_Strings, others=_Strings,
    ),
}
# fmt: on
