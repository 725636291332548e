"""The holdout's seal: whether its tasks are spent, here or in any store that shares the witness."""

from contextlib import closing, suppress

from rsistore.campaign.experiment import Experiment
from rsistore.campaign.planning import Planner
from rsistore.errors import BadInput, Damaged, Refused, Stopped
from rsistore.ledger.witness import Witness, standing
from rsistore.ledger.writer import Ledger
from rsistore.records.base import digest
from rsistore.records.plans import Plan
from rsistore.rules import protocol
from rsistore.rules.state import State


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
                if campaign.holdout_consumed:
                    protocol.check_resumable(campaign, here) if resume else protocol.check_unconsumed(
                        campaign
                    )
                else:
                    _check_witness(witness, state, history.store.get(campaign.plan, Plan), here=here)
                return
        with suppress(BadInput, Stopped):
            plan = Planner(experiment, experiment.config()).draft(None).plan
            protocol.check_sealable(plan, witness.histories(plan.fingerprints("holdout")).values())


def reserve(ledger: Ledger, plan: Plan) -> int:
    """Spend the tasks in the witness, unless another store got there first. Returns which look this is."""
    with ledger.witness.transaction():
        look = _check_witness(ledger.witness, ledger.state, plan, here=True)
        ledger.witness.reserve(attempt_id(ledger.state), look, plan.fingerprints("holdout"))
    return look


def _check_witness(witness: Witness, state: State, plan: Plan, *, here: bool) -> int:
    """A reservation that never started rolls forward, in the store that the witness knows."""
    tasks, own = plan.fingerprints("holdout"), attempt_id(state)
    attempt = witness.attempt(own)
    if attempt and (attempt.started or not here):
        message = "the holdout is spent: this campaign's attempt was made in another copy of the store"
        raise Refused(
            "holdout_spent", message, "see its result there; another needs new tasks and `rsis start --new`"
        )
    elsewhere = protocol.check_sealable(plan, witness.histories(tasks, except_attempt=own).values())
    return max(elsewhere, protocol.check_sealable(plan, map(state.tasks.get, tasks)))
