"""The holdout's seal: whether its tasks are spent, here or in any store that shares a witness."""

from collections.abc import Collection
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from rsistore.campaign.planning.planner import Planner
from rsistore.errors import BadInput, Damaged, Refused, Stopped
from rsistore.experiment.handle import Experiment
from rsistore.ledger.reader import History
from rsistore.ledger.witness import Witness, standing
from rsistore.ledger.writer import Ledger, now_ms
from rsistore.records.base import digest
from rsistore.records.plans import Plan
from rsistore.rules import protocol
from rsistore.rules.state import State, TaskHistory

if TYPE_CHECKING:
    from rsistore.ledger.shared_witness import Note, SharedWitness

_ELSEWHERE_HINT = "see its result there, or after `rsis pull`; another needs new tasks and `rsis start --new`"


def attempt_id(state: State) -> str:
    """The same in every copy of a store that is frozen on the same arms."""
    campaign = protocol.started(state)
    return digest(state.summary.store, campaign.number, campaign.plan, campaign.arms)


def check_unspent(experiment: Experiment, *, resume: bool) -> None:
    """Comes before every other check, so that a spent holdout is always refused as that."""
    with closing(Witness(experiment.home)) as witness:
        with suppress(BadInput, Damaged), experiment.reading() as history:
            state = history.state
            if campaign := state.summary.campaign:
                here = standing(state, witness.head(state.summary.store)) == "matched"
                if not campaign.holdout_consumed:
                    plan = history.store.get(campaign.plan, Plan)
                    _check_witness(witness, state, plan, experiment.folder.resolve() if here else None)
                elif resume:
                    protocol.check_resumable(campaign, here)
                else:
                    protocol.check_unconsumed(campaign)
                return
        with suppress(BadInput, Stopped):
            plan = Planner(experiment, experiment.config()).draft(None).plan
            protocol.check_sealable(plan, witness.histories(plan.fingerprints("holdout")).values())


def reserve(experiment: Experiment, ledger: Ledger, plan: Plan) -> int:
    """Spend the tasks in the witnesses, unless another store got there first. Returns which look this is."""
    witness, folder = ledger.witness, experiment.folder.resolve()
    look = _check_witness(witness, ledger.state, plan, folder)
    if plan.holdout.witness:
        look = max(look, _reserve_for_team(experiment, ledger, plan))
    with witness.transaction():
        look = max(look, _check_witness(witness, ledger.state, plan, folder))
        witness.reserve(attempt_id(ledger.state), look, folder, plan.fingerprints("holdout"))
    return look


def _check_witness(witness: Witness, state: State, plan: Plan, folder: Path | None) -> int:
    """A reservation that never started rolls forward, in the store that made it.

    `folder` is None for a store that the witness does not know as it stands.
    """
    tasks, own = plan.fingerprints("holdout"), attempt_id(state)
    attempt = witness.attempt(own)
    if attempt and (attempt.started or not folder or (attempt.folder != folder and attempt.folder.exists())):
        message = "the holdout is spent: this campaign's attempt was made in another copy of the store"
        raise Refused("holdout_spent", message, _ELSEWHERE_HINT)
    elsewhere = protocol.check_sealable(plan, witness.histories(tasks, except_attempt=own).values())
    return max(elsewhere, protocol.check_sealable(plan, map(state.tasks.get, tasks)))


# The shared witness


def team_histories(experiment: Experiment, tasks: Collection[str]) -> dict[str, TaskHistory]:
    """What the shared witness in rsis.toml knows of these tasks. For planning, which may go on without."""
    if written := experiment.config().holdout.witness:
        with suppress(Stopped):
            return _shared(experiment, written).histories(tasks)
    return {}


def enrol(experiment: Experiment, history: History, *, again: bool = False) -> None:
    """Tell the plan's shared witness of the campaign, and of the tasks that it trains and selects on.

    `again` says that it should know already, so that one that does not may be an empty mount point.
    """
    campaign = history.state.summary.campaign
    plan = campaign and history.store.get(campaign.plan, Plan)
    if not (campaign and plan and plan.holdout.witness) or campaign.holdout_consumed:
        return
    from rsistore.ledger.shared_witness import Note

    def note() -> Note | None:
        tasks = plan.fingerprints("train", "validation")
        used = {task for task, known in shared.histories(tasks).items() if known.used}
        signer = history.entry(history.state.summary.entries - 1)[1].signer
        new = Note(campaign.plan, signer, now_ms(), tuple(sorted(tasks - used)))
        return None if shared.knows(campaign.plan) else new

    try:
        shared = _shared(experiment, plan.holdout.witness, make=True)
        is_news = not shared.knows(campaign.plan)
        shared.add(note)
        if again and is_news:
            experiment.observer.warn(
                f"{shared.place.address} had no record of this campaign, and now has one;"
                " if it is not the team's witness, it does not know whether the holdout is spent"
            )
    except (Stopped, BadInput) as error:
        experiment.observer.warn(f"the holdout cannot open without its shared witness: {error.message}")


def _reserve_for_team(experiment: Experiment, ledger: Ledger, plan: Plan) -> int:
    from rsistore.ledger.shared_witness import Note

    campaign, attempt, folder = (
        protocol.started(ledger.state),
        attempt_id(ledger.state),
        experiment.folder.resolve(),
    )
    tasks = plan.fingerprints("holdout")

    def look() -> int:
        return protocol.check_sealable(plan, shared.histories(tasks, except_attempt=attempt).values())

    def note() -> "Note | None":
        if made := shared.claimed(attempt):
            if made.claim == ledger.witness.claim(attempt, folder):
                return None
            message = (
                f"the holdout is spent: the shared witness has this campaign's attempt, by {made.signer}"
            )
            raise Refused("holdout_spent", message, _ELSEWHERE_HINT)
        look()
        claim = ledger.witness.make_claim(attempt, folder)
        return Note(campaign.plan, ledger.public_key, now_ms(), (), tuple(sorted(tasks)), attempt, claim)

    try:
        shared = _shared(experiment, plan.holdout.witness or "")
        if not shared.knows(campaign.plan):  # an empty mount point or a wrong server would know of nothing
            message = f"{shared.place.address} has no record of this campaign"
            raise Stopped("witness", message, "if it is the team's witness, enrol there with `rsis freeze`")
        shared.place.check_conditional_writes()
        shared.add(note)
    except Stopped as error:
        message = f"the holdout does not open without its shared witness: {error.message}"
        raise Stopped("witness", message, error.hint) from error
    return look()


def _shared(experiment: Experiment, written: str, *, make: bool = False) -> "SharedWitness":
    from rsistore.ledger.places import Place, address_of
    from rsistore.ledger.shared_witness import SharedWitness

    address = address_of(written, experiment.root)
    return SharedWitness((Place.made if make else Place)(address, experiment.environ))
