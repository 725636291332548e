"""What a command that runs trials holds while it does: the ledger, the budget, the gateway and a runner."""

import resource
import signal
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import cached_property

from msgspec.structs import replace

from rsistore.campaign.execution.budget_meter import BudgetMeter
from rsistore.campaign.execution.receipts import ReceiptWriter
from rsistore.campaign.planning.drift import check_live_plan
from rsistore.campaign.planning.holdout_cost import trials_to_set_aside
from rsistore.campaign.planning.planner import LivePlan
from rsistore.config.variables import passed_variables
from rsistore.errors import Stopped
from rsistore.experiment import budget
from rsistore.experiment.handle import Experiment
from rsistore.experiment.results import Spending
from rsistore.gates.base import OutcomeKind
from rsistore.ledger.writer import Ledger
from rsistore.records.base import digest, record_id
from rsistore.records.claims import Accepted, Claim
from rsistore.records.events import Asked
from rsistore.records.settings import Terms
from rsistore.records.snapshots import Commit
from rsistore.records.trials import EVAL, Arm, Question
from rsistore.rules import protocol
from rsistore.rules.questions import AskedQuestion
from rsistore.rules.state import question_key
from rsistore.trials.base import Runner, TrialContext
from rsistore.trials.blame import LEAST_OPEN_FILES
from rsistore.trials.executor import TrialExecutor
from rsistore.trials.functions.marks import check_needs_no_function
from rsistore.trials.local import LocalRunner
from rsistore.trials.machine import MachineWatch
from rsistore.trials.models import Models, trial_models
from rsistore.trials.scan import Scanner
from rsistore.version import __version__


class Session(ExitStack):
    """Use it in a `with`. The sandbox, the gateway and the runner start only when a trial is needed.

    With `close_failed`, a slot that infrastructure fails twice more counts against the candidate.
    """

    def __init__(
        self, experiment: Experiment, ledger: Ledger, live: LivePlan, close_failed: bool = False
    ) -> None:
        super().__init__()
        self.experiment, self.ledger, self.live, self.plan = experiment, ledger, live, live.plan
        self.close_failed = close_failed
        self.interrupted = threading.Event()
        self.outcomes: Counter[OutcomeKind] = Counter()  # of the receipts that this command wrote
        self.ran = 0  # how often a harness ran to its end
        self.terms = self._terms_in_force()
        self.secrets = experiment.secrets(live.config)
        self.machine = self.enter_context(closing(MachineWatch(self.interrupted)))
        clock = self.machine.clock
        self.receipts = ReceiptWriter(
            ledger, self.secrets, lambda data, task: self.scanner.tool_calls(data, task), clock
        )
        self.meter = BudgetMeter(ledger, self.terms.budget, self.holdout_trials(), experiment.jobs, clock)
        self.callback(lambda: self.receipts.list_batch(out_of_time=self.meter.out_of_time))
        models = Models(self.meter, experiment.variables(live.config), experiment.observer.warn)
        self.models = self.enter_context(closing(models))
        self._raise_file_limit()
        if threading.current_thread() is threading.main_thread():
            self._catch_signals()

    def _catch_signals(self) -> None:
        """A signal only asks the driver to stop, so that it never lands inside a write."""
        under_nohup = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
        for number in (signal.SIGINT, signal.SIGTERM, *[signal.SIGHUP] * (not under_nohup)):
            before = signal.signal(number, lambda *_: self.interrupted.set())
            self.callback(signal.signal, number, before or signal.SIG_DFL)

    def _raise_file_limit(self) -> None:
        """Harnesses inherit it, and their scores should not depend on the user's shell."""
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 <= soft < LEAST_OPEN_FILES:
            raised = hard if 0 <= hard < LEAST_OPEN_FILES else LEAST_OPEN_FILES
            resource.setrlimit(resource.RLIMIT_NOFILE, (raised, hard))

    @property
    def spending(self) -> Spending:
        return budget.spending(self.meter.spent, metered=self.plan.model is not None)

    @cached_property
    def scanner(self) -> Scanner:
        return Scanner(self.plan, self.live.tasks)

    @cached_property
    def context(self) -> TrialContext:
        experiment, config = self.experiment, self.live.config
        return TrialContext(
            self.plan,
            self.ledger.store,
            self.models,
            experiment.environ,
            passed_variables(experiment.root, config.harness, experiment.environ),
            experiment.root,
            experiment.folder / "cache",
            digest(str(experiment.folder.resolve()))[:16],
            (experiment.root, *experiment.private_paths(config), *self.live.workspaces.places),
            self.machine,
        )

    @cached_property
    def runner(self) -> Runner:
        experiment = self.experiment
        for model in trial_models(self.plan):
            self.models.gateway.check(model)
        if not experiment.executor:
            check_needs_no_function(self.plan)
        if experiment.runner:
            return self.enter_context(closing(experiment.runner(self.context, experiment.jobs)))
        executor = (experiment.executor or TrialExecutor)(self.context)
        return self.enter_context(closing(LocalRunner(executor, experiment.jobs)))

    def check_ready(self) -> None:
        """Fail now, before anything is recorded, if no trial could run."""
        _ = self.runner

    def check_running(self) -> None:
        if self.interrupted.is_set():
            raise Stopped("interrupted", "interrupted", "finished trials are kept; run the command again")
        self.meter.check_time()

    def question(self, stage: str, commits: Sequence[str], claim: Claim | None = None) -> Question:
        """The next question of a stage, not yet recorded."""
        store, campaign = self.ledger.store, self.ledger.state.summary.campaign
        arms = [Arm(commit, store.get(commit, Commit).tree) for commit in commits]
        plan_id = campaign.plan if campaign and stage != EVAL else record_id(self.plan)
        return protocol.next_question(self.ledger.state, plan_id, self.plan, stage, arms, claim)

    def ask(
        self,
        stage: str,
        commits: Sequence[str],
        claim: Claim | None = None,
        *,
        stored_incumbent: bool = False,
    ) -> AskedQuestion:
        """Record a question, unless it was asked before, with stored trials or without."""
        ledger, question = self.ledger, self.question(stage, commits, claim)
        question = replace(question, stored_incumbent=True) if stored_incumbent else question
        if not (question_id := ledger.state.questions.get(question_key(question))):
            if not isinstance(claim, Accepted):  # which runs no trial
                self.check_ready()
            if question.plan not in ledger.store:
                self.live.store_plan(ledger.store, self.secrets)
            question_id = ledger.store.put(question)
            ledger.append(Asked(question_id))
        asked = ledger.asked(question_id)
        ledger.witness.mark_used(task.fingerprint for task in asked.tasks.values())
        return asked

    def recheck_plan(self) -> None:
        check_live_plan(self.experiment, self.ledger)

    def holdout_trials(self) -> int:
        """How many trials the budget must keep for the holdout."""
        campaign = self.ledger.state.summary.campaign
        saving = campaign and not campaign.frozen_candidate and self.experiment.saves_for_holdout
        return trials_to_set_aside(self.ledger, self.plan) if saving else 0

    def _terms_in_force(self) -> Terms:
        """A lower budget in rsis.toml holds at once. A higher one, or another proposer, needs `amend`."""
        config, campaign = self.live.config, self.ledger.state.summary.campaign
        if campaign is None:
            return Terms(budget.budget_of(config), __version__)
        pinned, live = campaign.terms, budget.budget_of(config)
        in_force = replace(pinned, budget=budget.tighter(pinned.budget, live))
        if in_force.budget != live:
            self.experiment.observer.warn("the higher budget in rsis.toml holds only after `rsis amend`")
        if pinned.version != __version__:
            self.experiment.observer.warn(f"the campaign began under {pinned.version}; run `rsis amend`")
        return in_force


@contextmanager
def searching_session(experiment: Experiment, close_failed: bool) -> Iterator[Session]:
    """For `judge` and `loop`, which need a campaign that is not frozen and a plan that has not changed."""
    with experiment.writing(lengthy=True) as ledger:
        protocol.searching(ledger.state)
        with Session(experiment, ledger, check_live_plan(experiment, ledger), close_failed) as session:
            yield session
