"""`rsis doctor`: try each thing that a trial depends on. No trial is paid for or recorded."""

import os
import re
import shlex
import textwrap
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from decimal import Decimal
from functools import partial
from threading import Event
from typing import Literal
from urllib.parse import urlsplit

import msgspec

from rsistore.campaign.planning.drafting import next_draft, task_histories
from rsistore.campaign.planning.drift import check_live_plan
from rsistore.campaign.planning.forecast import FEW_TASKS
from rsistore.campaign.planning.planner import LivePlan
from rsistore.campaign.planning.scoring import TaskExample, examples_of, scoring_warnings
from rsistore.config.keys import CONFIG_FILE, Config
from rsistore.config.loader import find_root
from rsistore.config.unused import unused_settings
from rsistore.config.variables import passed_variables
from rsistore.errors import BadInput, Damaged, RsisError, Stopped
from rsistore.experiment import budget
from rsistore.experiment.handle import Experiment
from rsistore.ledger.keys import KEY_FILE, own_keys
from rsistore.ledger.witness import Witness, standing
from rsistore.ledger.writer import ROLLBACK_HINT, rollback_message
from rsistore.proposers.registry import proposer_of
from rsistore.records.plans import Plan, TaskRef
from rsistore.records.settings import SPLITS, ModelSettings
from rsistore.rules import protocol
from rsistore.sandboxes.base import Command, SandboxContext
from rsistore.sandboxes.registry import open_sandbox
from rsistore.store.scratch import scratch_folder
from rsistore.store.secrets import is_credential
from rsistore.store.snapshots import hash_tree
from rsistore.trials.functions.marks import MARK
from rsistore.trials.models import trial_models

_PROBE_SECONDS = 30
_PROBE_TOKENS = 16
_MOST_SAID = 400
_PROVIDER_HOST = re.compile(
    r"(api\.(openai|anthropic|deepseek|groq|cohere)\.com|api\.(x|mistral|fireworks)\.ai|api\.together\.\w+"
    r"|openrouter\.ai|chatgpt\.com|(generativelanguage|.*aiplatform)\.googleapis\.com|.+\.openai\.azure\.com"
    r"|bedrock-runtime\..+)"
)


class Check(msgspec.Struct, frozen=True):
    """`hint` says how to mend a warning or a failure."""

    name: str
    status: Literal["ok", "warning", "failed"]
    message: str
    hint: str | None = None


class Diagnosis(msgspec.Struct, frozen=True):
    """A check that needs a failed one is left out."""

    ok: bool
    checks: list[Check]
    examples: dict[str, TaskExample] = {}  # by suite


class DoctorWarning(Exception):
    """A message and a hint, on something that works but is unwise."""


def check_up(experiment: Experiment, *, offline: bool) -> Diagnosis:
    """Raises the first failure, with all the checks as its `partial`."""
    doctor, checks = _Doctor(experiment, offline), []
    failures = doctor.failures
    for name, check in doctor.checks():
        experiment.observer.activity(f"checking the {name}")
        try:
            checks.append(Check(name, "ok", check()))
        except DoctorWarning as warning:
            checks.append(Check(name, "warning", *warning.args))
        except RsisError as error:
            checks.append(Check(name, "failed", error.message, error.hint))
            failures.append(error)
    examples = examples_of(doctor.draft) if doctor.draft else {}
    if failures:
        failures[0].partial = Diagnosis(False, checks, examples)
        raise failures[0]
    return Diagnosis(True, checks, examples)


def _warn(message: str) -> str:
    raise DoctorWarning(message)


class _Doctor:
    def __init__(self, experiment: Experiment, offline: bool) -> None:
        self._experiment, self._offline = experiment, offline
        self._config: Config | None = None
        self.draft: LivePlan | None = None
        self.failures: list[RsisError] = []

    def checks(self) -> Iterator[tuple[str, Callable[[], str]]]:
        yield "signing key", self._home
        yield "settings", self._settings
        if not (config := self._config):
            return
        if self._experiment.folder.is_dir():
            yield "store", self._store
        yield "harness", partial(self._harness, config)
        if config.harness.env:
            yield "variables", partial(self._variables, config)
        yield "tasks", self._tasks
        if self.draft:
            yield from (("scoring", partial(_warn, text)) for text in scoring_warnings(self.draft))
            yield "sandbox", partial(self._sandbox, config, self.draft.plan)
            for suite in () if self.failures else self.draft.plan.suites.values():
                solved = [ref for ref in suite.train if ref.workspace and ref.workspace.tests]
                yield from (("tests", partial(self._tests, self.draft, ref)) for ref in solved[:1])
        models = budget.models_of(config)
        for model in {(one.name, one.api_base, one.api_key_env): one for one in models}.values():
            yield "model", partial(self._model, config, model)
        if models:
            yield "prices", partial(self._prices, models)
        if self.draft and not self.failures:
            for suite in self.draft.plan.suites.values():
                for task in suite.train[:1] if suite.environment else ():
                    yield "environment", partial(self._environment, self.draft, task)
        if self.draft and config.model and not self.failures and not config.harness.run.startswith(MARK):
            # A Harbor task needs a container of its own, and Harbor's agents may call from a cloud.
            tasks = [task for task in self.draft.plan.tasks("train") if not task.files]
            yield from (("calls", partial(self._calls, self.draft, task)) for task in tasks[:1])
        yield "budget", partial(self._budget, config)
        if config.proposer:
            yield "proposer", partial(self._proposer, config)

    def _home(self) -> str:
        home = self._experiment.home
        nearest = next(folder for folder in (home, *home.parents) if os.path.exists(folder))
        if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
            raise BadInput("file", f"cannot write to {home}", "set RSIS_HOME to a folder of your own")
        with closing(Witness(home)) as witness:
            witness.heads()
        if not (home / KEY_FILE).exists():
            return f"will be made, with the witness, in {home}"
        own_keys(home)
        if (home / KEY_FILE).stat().st_mode & 0o077:
            raise DoctorWarning("other users may read it", f"chmod 600 {shlex.quote(str(home / KEY_FILE))}")
        return f"with the witness, in {home}"

    def _settings(self) -> str:
        find_root(self._experiment.root)
        self._config = self._experiment.config()
        if unused := unused_settings(self._config):
            raise DoctorWarning(
                "; ".join(unused), "remove what has no effect, unless a campaign has pinned it"
            )
        return f"{CONFIG_FILE} is valid"

    def _store(self) -> str:
        with closing(Witness(self._experiment.home)) as witness:
            heads = witness.heads()  # first, since a writer may be at work
        with self._experiment.reading() as history:
            found = standing(history.state, heads.get(history.state.summary.store or ""))
        if found in ("behind", "forked"):
            raise Damaged("witness", rollback_message(found), ROLLBACK_HINT)
        if found == "absent":
            hint = "if it is yours, set RSIS_HOME to the folder that you used before"
            raise DoctorWarning("your witness has never seen this store", hint)
        return "it opens, and matches the witness; `rsis verify` checks all of it"

    def _harness(self, config: Config) -> str:
        if not (files := self._experiment.harness_files(config)):
            hint = "put its files there, and check .gitignore and `harness.exclude`"
            raise BadInput("file", f"the harness folder {config.harness.path} has no files", hint)
        return f"{len(files):,} {'file' if len(files) == 1 else 'files'} in {config.harness.path}"

    def _variables(self, config: Config) -> str:
        passed_variables(self._experiment.root, config.harness, self._experiment.environ)
        if keys := [name for name in config.harness.env if is_credential(name)]:
            message = f"calls made with {', '.join(keys)} bypass the meter, so no budget holds them"
            raise DoctorWarning(message, "for a model's key, name the model in `[model]` instead")
        return f"{', '.join(config.harness.env)}: set"

    def _tasks(self) -> str:
        experiment, pinned = self._experiment, None
        if experiment.folder.is_dir():
            with experiment.reading() as history:
                if history.state.summary.campaign:
                    pinned = check_live_plan(experiment, history)
        self.draft = pinned or next_draft(experiment, None)
        plan = self.draft.plan
        if not pinned:
            protocol.check_sealable(
                plan, task_histories(experiment, None, plan.fingerprints("holdout")).values()
            )
        counts = ", ".join(f"{len(plan.tasks(split)):,} {split}" for split in SPLITS)
        if min(len(plan.tasks("validation")), len(plan.tasks("holdout"))) < FEW_TASKS:
            raise DoctorWarning(
                f"{counts}: little can be shown on so few", "add tasks; `rsis plan` says what they show"
            )
        return counts + (", as pinned" if pinned else "")

    def _sandbox(self, config: Config, plan: Plan) -> str:
        experiment, harness = self._experiment, plan.harness
        if harness.run.startswith(MARK):
            return "none: trials call a Python function"
        hidden = (experiment.root, *experiment.private_paths(config))
        sandbox = open_sandbox(
            SandboxContext(harness, experiment.environ, "doctor", plan.images, hidden, experiment.root)
        )
        with closing(sandbox), scratch_folder() as scratch:
            described = (
                f"{harness.sandbox}, {'confined' if sandbox.isolation.confined else 'which confines nothing'}"
            )
            if any(task.files for task in plan.tasks()):  # each runs in an image of its own
                return described
            # A setup command may itself provide what `run` needs.
            program = re.match(r"\s*(?!cd\s)([\w.+-]+)(?:\s|$)", harness.setup or harness.run)
            probe = f"command -v {program[1]}" if program else "true"
            ended = sandbox.execute(Command(probe, scratch, _PROBE_SECONDS), Event())
        if ended.ending == "crashed" and program:
            key = "setup" if harness.setup else "run"
            hint = f"install it where the sandbox can see it, or correct `harness.{key}`"
            raise BadInput("config", f"`{program[1]}` is not on PATH in the {harness.sandbox} sandbox", hint)
        if ended.ending != "exited":
            message = f"the {harness.sandbox} sandbox cannot run a command: {ended.fault or ended.ending}"
            raise Stopped("sandbox", message, "mend that, or choose another `harness.sandbox`")
        return described + (f"; it has `{program[1]}`" if program else "")

    def _tests(self, live: LivePlan, ref: TaskRef) -> str:
        from rsistore.campaign.execution.solution_check import run_solution
        from rsistore.trials.workspaces.steps import NOT_FOUND

        ended, is_solved = run_solution(self._experiment, live, ref)
        if not (is_solved or ended.fault or ended.code == NOT_FOUND):
            return f"they start; the `solution` of {ref.name} holds only tests, so no pass was tried"
        if ended.ending == "exited":
            return f"the real solution of {ref.name} passes them in the sandbox"
        log = self._experiment.secrets(live.config).mask(ended.stderr).decode(errors="replace")
        said = ended.fault or " · ".join(filter(None, map(str.strip, log.splitlines()[-4:])))[-_MOST_SAID:]
        where = f"in the {live.plan.harness.sandbox} sandbox"
        hint = "a harness would score 0 too; give the tests what they need with `setup` or `harness.mounts`"
        what = (
            f"the real solution of {ref.name} fails" if is_solved else f"the tests of {ref.name} do not start"
        )
        raise BadInput("tasks", f"{what} {where}: {said or ended.ending}", hint)

    def _environment(self, live: LivePlan, task: TaskRef) -> str:
        from rsistore.campaign.execution.dry_run import dry_run

        seen = dry_run(self._experiment, live, task, only_environment=True)
        if seen.environment_failure:
            key = f"`suites.{task.suite}.environment.run`"
            hint = f"{key} must listen on 127.0.0.1 at $PORT, and stay in the foreground until SIGTERM"
            raise BadInput("config", seen.environment_failure, hint)
        if seen.callers:
            return f"that of {task.suite} calls the gateway as it starts or ends; `rsis run` tries the rest"
        return f"that of {task.suite} listens, and ends when it is told to"

    def _model(self, config: Config, model: ModelSettings) -> str:
        from rsistore.gateway.meter import Unmetered
        from rsistore.gateway.server import Gateway
        from rsistore.gateway.throttle import RetryPolicy

        timeout = min(model.timeout, Decimal(_PROBE_SECONDS))
        brief = msgspec.structs.replace(model, timeout=timeout, max_tokens=_PROBE_TOKENS, trial_tokens=None)
        with Gateway(
            Unmetered(), self._experiment.variables(config), policy=RetryPolicy(patience=0)
        ) as gateway:
            session = gateway.session(brief, "harness")
            if self._offline:
                return f"{model.name} lacks no key; it was not called"
            with suppress(Stopped):
                session.complete([{"role": "user", "content": "Say OK."}])
            calls = session.close()
        if not calls.answers:
            failure = calls.failures[-1]
            hint = "check the model's `name` and `api_base`, and that its server is up"
            if failure.kind == "account":
                hint = (
                    "check its key"
                    if failure.status in (401, 403)
                    else "check its key and the account's credit"
                )
            # Its words may quote the request, which here holds nothing of a task.
            said = next((call.error for call in calls.trajectory.calls if call.error), failure.summary)
            raise Stopped(
                "provider", f"{model.name}: {textwrap.shorten(said, _MOST_SAID, placeholder=' …')}", hint
            )
        return f"{model.name} answered"

    def _prices(self, models: list[ModelSettings]) -> str:
        from rsistore.gateway.prices import price_of

        if names := sorted({model.name for model in models if price_of(model) is None}):
            message = f"none is known for {', '.join(names)}, so no limit in dollars holds those calls"
            raise DoctorWarning(message, "give the model `usd_per_million = { input = …, output = … }`")
        return "known for every model"

    def _calls(self, live: LivePlan, task: TaskRef) -> str:
        from rsistore.campaign.execution.dry_run import dry_run

        seen = dry_run(self._experiment, live, task)
        if seen.unserved:
            hint = "offer a model with `[models.ROLE]` or `aliases`; docs/reference/models.md lists the paths"
            raise BadInput("config", textwrap.shorten("; ".join(seen.unserved), _MOST_SAID), hint)
        own = {urlsplit(model.api_base or "").hostname for model in trial_models(live.plan)}
        hint = "have it read the address and key from OPENAI_BASE_URL and OPENAI_API_KEY, or their twins"
        if around := [host for host in seen.hosts if host in own or _PROVIDER_HOST.fullmatch(host)]:
            message = f"the harness goes round the gateway to {', '.join(around)}, where no budget holds it"
            raise DoctorWarning(message, hint)
        if seen.callers == {"environment"}:
            return "the environment's first call reaches the gateway, and the harness made none before it"
        if not seen.callers:
            tried = f", and it tried {', '.join(seen.hosts[:3])}" if seen.hosts else ""
            message = f"no call of the harness reached the gateway{tried} ({seen.ending})"
            raise DoctorWarning(message, hint)
        return "the harness's first call reaches the gateway"

    def _budget(self, config: Config) -> str:
        limits = msgspec.structs.asdict(budget.budget_of(config))
        given = [budget.amount(key, float(limit)) for key, limit in limits.items() if limit]
        if not given and config.model:
            hint = "give the model `usd_per_million`, or set `budget.tokens` or `budget.trials`"
            raise DoctorWarning(f"there is none, since {config.model.name} has no known price", hint)
        return ", ".join(given) or "none"

    def _proposer(self, config: Config) -> str:
        assert config.proposer
        try:
            tree = hash_tree(self._experiment.harness_files(config))
            proposer_of(config.proposer.pinned(), config.harness.pinned(), tree, self._experiment.root)
        except BadInput as error:  # which stops `rsis loop` only
            raise DoctorWarning(error.message, error.hint) from error
        return config.proposer.kind.use
