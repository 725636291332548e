"""A pinned plan as the tables of rsis.toml, without what would reach into the reader's machine."""

import re
from collections.abc import Mapping
from contextlib import suppress
from decimal import Decimal
from typing import Any
from urllib.parse import urlsplit

import msgspec
from msgspec import UnsetType
from msgspec.structs import fields

from rsistore.config.extensions import SANDBOXES, VERIFIERS, ExtensionPoint
from rsistore.errors import BadInput
from rsistore.exchange.rerun.missing import Missing, MissingKind
from rsistore.exchange.rerun.new_folder import NewFolder
from rsistore.experiment.assembly import Tables
from rsistore.gates.base import spec_of
from rsistore.gates.registry import gate_of, pinned_policy
from rsistore.gateway import prices
from rsistore.gateway.provider import SERVICES
from rsistore.queries.wording import paths_text
from rsistore.records.base import Part, digest
from rsistore.records.plans import JUDGE, RUN, Plan, Suite
from rsistore.records.settings import ModelSettings, Plugin, Terms
from rsistore.sandboxes.base import HARNESS_IMAGE
from rsistore.trials.functions.marks import MARK

_DOCKERFILE = "image/Dockerfile"


class PlanSettings:
    """What it leaves out or cannot give, it notes in `folder.missing`. No plugin is loaded."""

    def __init__(self, plan: Plan, terms: Terms, folder: NewFolder, environ: Mapping[str, str]) -> None:
        self._plan, self._terms, self._folder, self._environ = plan, terms, folder, environ

    def tables(self, tasks: Mapping[str, Tables], reuse: str | None) -> Tables:
        """`tasks` are each suite's keys that name its tasks."""
        plan = self._plan
        self._note_what_is_the_authors()
        tables = {
            "seed": plan.seed,
            "harness": self._harness(),
            "suites": {name: tasks[name] | self._suite(name, suite) for name, suite in plan.suites.items()},
            "model": plan.model and self._model(plan.model),
            "models": {role: self._model(model) for role, model in plan.roles.items()} or None,
            "gate": self._gate(),
            "holdout": {"repeats": plan.holdout.repeats, "reuse": reuse},
            "budget": _changed(self._terms.budget) or None,
        }
        return dict(_without_nulls(tables))

    def _note(self, kind: MissingKind, message: str, hint: str, *names: str) -> None:
        if (missing := Missing(kind, message, hint, list(names))) not in self._folder.missing:
            self._folder.missing.append(missing)

    def _note_what_is_the_authors(self) -> None:
        holdout, proposer = self._plan.holdout, self._terms.proposer
        for key in ("witness", "approvers"):
            if getattr(holdout, key):
                self._note("setting", f"`holdout.{key}` is left out", "it is for the author's team", key)
        if proposer:
            message = f"the author's `{proposer.kind}` proposer is left out"
            self._note("setting", message, "only `rsis loop` needs a [proposer]", "proposer")

    def _harness(self) -> Tables:
        harness = self._plan.harness
        table = _changed(harness, "path", "env_file", "env", "mounts", "plugin")
        table["sandbox"] = self._use(SANDBOXES, harness.sandbox, harness.plugin)
        for key, names, what in (("env", harness.env, "variables"), ("mounts", harness.mounts, "paths")):
            if names:
                message = (
                    f"`harness.{key}` is left out: it would give the code your {what} {paths_text(names)}"
                )
                line = f"{key} = {msgspec.json.encode(names).decode()}"
                hint = f"if you trust it with them, add `{line}` to [harness]"
                self._note("setting", message, hint, *names)
        if harness.run.startswith(MARK):
            hint = "give a command in `harness.run`, or run the author's program"
            self._note(
                "function", "the harness is a Python function, of which only a description is stored", hint
            )
        if self._plan.agent:
            hint = "install that version; `rsis start` pins the one that you have"
            self._note("agent", f"the agent was {self._plan.agent}", hint, self._plan.agent)
        image = self._plan.images.get(HARNESS_IMAGE)
        if harness.dockerfile:
            table["dockerfile"] = _DOCKERFILE
        if image and harness.dockerfile:
            message = f"the image {image} was built from {harness.dockerfile}, which is not stored"
            self._note("image", message, f"ask the author, and put it at {_DOCKERFILE}", image)
        elif image:
            hint = "`rsis start` pulls it if you lack it; compare its id in `docker image inspect`"
            self._note("image", f"the image {harness.image} is not stored; its id was {image}", hint, image)
        if others := sorted({one for key, one in self._plan.images.items() if key != HARNESS_IMAGE}):
            hint = "`rsis start` builds or pulls them, as each task says"
            self._note("image", "the images of the Harbor tasks are not stored", hint, *others)
        return table

    def _suite(self, name: str, suite: Suite) -> Tables:
        table: Tables = {"range": suite.range, "goal": suite.goal or None}
        if environment := suite.environment:
            path = self._folder.program("environments", name, environment.tree, f"the environment of {name}")
            table["environment"] = _changed(environment.settings, "path") | {"path": path}
        if isinstance(verifier := suite.verifier, str):
            is_harbor = any(ref.files for ref in suite.tasks())
            return table | {"verifier": None if is_harbor else self._use(VERIFIERS, verifier, suite.plugin)}
        custom = _changed(verifier, "path")
        if suite.grader:
            custom["path"] = self._folder.program("graders", name, suite.grader, f"the grader of {name}")
        if isinstance(verifier.model, ModelSettings):
            custom["model"] = self._model(verifier.model)
        elif verifier.model and verifier.model != (self._plan.model and self._plan.model.name):
            custom["model"] = self._model(ModelSettings(verifier.model))
        if (verifier.run or "").startswith(MARK):
            message = f"the verifier of {name} is a Python function, of which only a description is stored"
            self._note("function", message, f"give a command in `suites.{name}.verifier`")
        return table | {"verifier": custom}

    def _use(self, point: ExtensionPoint, name: str, plugin: Plugin | UnsetType) -> str | Tables:
        if not plugin:
            return name
        try:
            point.check_installed(plugin)
        except BadInput as error:
            wanted = f"{plugin.package}=={plugin.version}"
            self._note("plugin", error.message, f"if you trust it, install {wanted}", wanted)
        settings = msgspec.json.decode(plugin.settings, type=dict[str, Any])
        return {**settings, "use": name} if settings else name

    def _model(self, model: ModelSettings) -> Tables:
        """A provider gets only its own key, and any other address only a key that was set for it."""
        table = _changed(model, "api_key_env")
        if address := model.api_base or "".join(re.findall(r"\w+://.*", model.name)):
            table["api_key_env"] = variable = _key_variable(address)
            hint = f"if you trust that server, set {variable} to a key for it; or give your own `api_base`"
            self._note("key", f"{model.name} is at {address}, which gets none of your keys", hint, variable)
            return table
        provider = model.name.partition("/")[0] if "/" in model.name else ""
        provider = provider or prices.listing(model.name).get("litellm_provider", "")
        usual = [
            f"{provider.upper()}_API_KEY",
            *(SERVICES[provider].other_keys if provider in SERVICES else ()),
        ]
        if not any(map(self._environ.get, usual)):
            needs = usual[0] if provider in SERVICES else "its provider's credentials"
            hint = "put it in .env; `rsis doctor` checks it"
            self._note("key", f"{model.name} needs {needs}", hint, *usual[: provider in SERVICES])
        return table

    def _gate(self) -> Tables:
        """A policy's keys are not stored. Each is the setting of that name in one of its stages."""
        plan, policy_type = self._plan, pinned_policy(self._plan)
        pinned = {name: spec_of(gate_of(stage.gate)) for name, stage in plan.stages.items() if name != RUN}
        known: Tables = {}
        for name in sorted(pinned, key=lambda name: name == JUDGE):
            known |= pinned[name].settings
        known["pile"] = known.get("size")
        settings = {key.name: known[key.name] for key in fields(policy_type) if key.name in known}
        table: Tables = {}
        with suppress(ValueError, NotImplementedError, msgspec.ValidationError):
            policy = msgspec.convert(settings, policy_type)
            stages = {name: stage.gate for name, stage in policy.stages().items()}
            table = {"policy": plan.protocol, **msgspec.to_builtins(policy, builtin_types=[Decimal])}
            if pinned | stages == pinned:
                return table
        message = f"the gate differs: this release's `{plan.protocol}` policy does not give the pinned stages"
        self._note("setting", message, f"use rsistore {self._terms.version}, as the author did", "gate")
        return table


def _key_variable(address: str) -> str:
    """Another server never has the same, so a key that was set for one bundle reaches no other's."""
    parts = urlsplit(address)
    host = re.sub(r"[^A-Z0-9]+", "_", (parts.hostname or "").upper())
    return f"KEY_FOR_{host}_{digest(parts.scheme, parts.netloc)[:8].upper()}"


def _changed(record: Part, *left_out: str) -> Tables:
    """The fields that differ from their defaults."""
    values = {key.name: getattr(record, key.name) for key in fields(record) if key.name not in left_out}
    changed = {
        key.name: values[key.name]
        for key in fields(record)
        if values.get(key.name, key.default) != key.default
    }
    return dict(msgspec.to_builtins(changed, builtin_types=[Decimal]))


def _without_nulls(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    return {key: _without_nulls(inner) for key, inner in value.items() if inner is not None}
