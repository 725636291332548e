"""What sets the live files apart from the pinned plan, by file and key."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgspec

from rsistore.campaign.planning.first_release import keep_pinned_trees
from rsistore.campaign.planning.planner import LivePlan, Planner, placement_of
from rsistore.config.extensions import READERS, SANDBOXES, VERIFIERS
from rsistore.config.keys import CONFIG_FILE
from rsistore.errors import BadInput, Refused, RsisError
from rsistore.experiment.handle import Experiment
from rsistore.gates.base import spec_of
from rsistore.gates.registry import default_policy_of, gate_of
from rsistore.ledger.reader import History
from rsistore.records.plans import HOLDOUT, RUN, Plan, Suite
from rsistore.records.snapshots import Tree
from rsistore.rules import protocol
from rsistore.store.snapshots import hash_tree


def check_live_plan(experiment: Experiment, history: History) -> LivePlan:
    """The pinned plan with its live content, or a refusal that names what changed."""
    try:
        return _checked_plan(experiment, history, as_released=False)
    except Refused:
        # The first release read some files otherwise. A campaign keeps the tasks that it pinned.
        with suppress(RsisError):
            return _checked_plan(experiment, history, as_released=True)
        raise


def _checked_plan(experiment: Experiment, history: History, *, as_released: bool) -> LivePlan:
    pinned = history.store.get(protocol.started(history.state).plan, Plan)
    config = experiment.config()
    SANDBOXES.check_installed(pinned.harness.plugin)
    for suite in pinned.suites.values():
        VERIFIERS.check_installed(suite.plugin)
        READERS.check_installed(suite.reader)
    protocol.check_plan_unchanged(
        list(changed_keys("model", pinned.model, config.model and config.model.pinned()))
        + list(changed_keys("models", pinned.roles, config.pinned_roles() or {}))
        + list(changed_keys("harness", pinned.harness, config.harness.pinned()))
    )
    try:
        planner = Planner(experiment, config, default_policy_of(pinned), pinned, as_released=as_released)
        seen = pinned.fingerprints("train", "validation")
        live = planner.draft(pinned.baseline, seen=seen, earlier=placement_of(pinned))
    except BadInput as error:
        if error.kind not in ("config", "plugin"):  # these files could be read when the plan was pinned
            protocol.check_plan_unchanged([error.message])
        raise
    keep_pinned_trees(history.store, pinned, live)
    protocol.check_plan_unchanged(list(_differences(history, pinned, live)))
    live.plan = pinned
    return live


def changed_keys(key: str, before: object, after: object) -> Iterator[str]:
    plain = (None if value is msgspec.UNSET else msgspec.to_builtins(value) for value in (before, after))
    yield from _changed_values(key, *plain)


def _changed_values(key: str, before: Any, after: Any) -> Iterator[str]:
    table, _, name = key.rpartition(".")
    if name in ("plugin", "reader") and any("settings" in (one or ()) for one in (before, after)):
        was, now = (" ".join(filter(None, (one or {}).values())) or "not set" for one in (before, after))
        if was != now:
            yield f"the {name} of `{table}` was {was:.200}, and is now {now:.200}"
    elif isinstance(before, dict) and isinstance(after, dict):
        for inner in sorted(before.keys() | after.keys()):
            yield from _changed_values(f"{key}.{inner}", before.get(inner), after.get(inner))
    elif (was := _shown(before)) != (now := _shown(after)):
        yield f"`{key}` in {CONFIG_FILE} was {was:.60}, and is now {now:.60}"


def _shown(value: object) -> str:
    if value is None or isinstance(value, dict):
        return "not set" if value is None else "a table"
    return value if isinstance(value, str) and value else msgspec.json.encode(value).decode()


def _differences(history: History, pinned: Plan, live: LivePlan) -> Iterator[str]:
    plan = live.plan
    if pinned.agent != plan.agent:
        yield f"the agent was {pinned.agent}, and is now {plan.agent}"
    yield from changed_keys("seed", pinned.seed, plan.seed)
    yield from changed_keys("holdout", pinned.holdout, plan.holdout)
    yield from changed_keys("gate.policy", pinned.protocol, plan.protocol)
    for name in sorted(pinned.stages.keys() | plan.stages.keys()):
        before, after = pinned.stages.get(name), plan.stages.get(name)
        if not (before and after) or before.splits != after.splits:
            yield f"`gate` in {CONFIG_FILE} changes the stage {name}"
        # A later release may spell out more settings, so the pinned ones are read through their type.
        elif (spec := spec_of(gate_of(before.gate))) != after.gate:
            keys = list(changed_keys("gate", spec.settings, after.gate.settings))
            if name not in (RUN, HOLDOUT) or pinned.holdout == plan.holdout:
                yield from keys or [f"`gate` in {CONFIG_FILE} changes the rule of the stage {name}"]
    for name in sorted(pinned.suites.keys() | plan.suites.keys()):
        if name in pinned.suites and name in plan.suites:
            yield from _suite_differences(history, name, pinned.suites[name], live)
        else:
            yield f"`suites.{name}` in {CONFIG_FILE} was {'added' if name in plan.suites else 'removed'}"
    for source in sorted(pinned.images.keys() | plan.images.keys()):
        if pinned.images.get(source) != plan.images.get(source):
            yield f"the image of {source} is another one"


def _suite_differences(history: History, name: str, pinned: Suite, live: LivePlan) -> Iterator[str]:
    suite, settings = live.plan.suites[name], live.config.suites[name]
    for key in ("verifier", "split", "range", "goal", "plugin", "reader"):
        yield from changed_keys(f"suites.{name}.{key}", getattr(pinned, key), getattr(suite, key))
    was, now = (one.environment.settings if one.environment else None for one in (pinned, suite))
    yield from changed_keys(f"suites.{name}.environment", was, now)
    if bool(was) != bool(now):  # every task then has another fingerprint, though none was edited
        return
    for (what, tree), written in zip(suite.programs.items(), settings.program_paths, strict=True):
        if pinned.programs.get(what, tree) != tree:
            before = history.store.get(pinned.programs[what], Tree)
            yield from _file_differences(written.rstrip("/"), before, hash_tree(live.trees[tree]))
    old, new = set(pinned.tasks()), set(suite.tasks())
    gone = old - new
    known = {ref.name for ref in gone} | {ref.fingerprint for ref in gone}
    for ref in sorted(new - old, key=lambda ref: ref.name):
        how = "edited" if {ref.name, ref.fingerprint} & known else "edited or added" if gone else "added"
        yield f"task {live.tasks[ref.content].id} in {settings.source} was {how}"
    if (removed := len(old) - len(new)) > 0:
        yield f"{removed} of the tasks in {settings.source} {'was' if removed == 1 else 'were'} removed"


def _file_differences(written: str, before: Tree, after: Tree) -> Iterator[str]:
    for path in before.changed_paths(after):
        how = "added" if path not in before.files else "edited" if path in after.files else "removed"
        yield f"{written if written.rpartition('/')[2] == path else f'{written}/{path}'} was {how}"
