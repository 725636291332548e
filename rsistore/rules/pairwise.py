"""A pairwise judge's rewards. The reference arm has a half, and each other arm the share that it won."""

from rsistore.errors import BadInput
from rsistore.records.plans import HOLDOUT, JUDGE, RUN, TIE, Plan
from rsistore.records.trials import Receipt
from rsistore.rules.checks import expect
from rsistore.rules.questions import AskedQuestion


def check_plan(plan: Plan) -> None:
    """Such a reward means something only within its pair, so nothing may read it elsewhere."""
    if not (name := next((name for name, suite in plan.suites.items() if suite.is_pairwise), None)):
        return
    gate, judge = plan.stages[JUDGE].gate, f"the pairwise judge of `suites.{name}`"
    # The default policy has a stage for screening too, which its loop leaves out under such a judge.
    if gate.name != "kelly" and (gate.name != "paired" or plan.stages.keys() != {RUN, JUDGE, HOLDOUT}):
        message = f'{judge} cannot work with `gate.policy = "{plan.protocol}"`, which needs absolute scores'
        raise BadInput("config", message, "use the default policy, or remove `pairwise`")
    if gate.settings.get("must_pass"):
        message = f"{judge} cannot work with `gate.must_pass`, whose tasks one harness runs alone"
        raise BadInput("config", message, "remove one of the two")
    if plan.harness.deterministic:
        message = f"{judge} cannot work with `harness.deterministic`, which scores each task once for all"
        raise BadInput("config", message, "remove `harness.deterministic`")


def check_reward(asked: AskedQuestion, receipt: Receipt, what: str) -> None:
    reference = asked.reference_slot(receipt.slot) if receipt.reward is not None else None
    if reference == receipt.slot:
        expect(receipt.reward, TIE, f"{what} reward as the reference")
    elif reference:
        filled = asked.filled(reference)
        expect(receipt.against or None, filled[0] if filled else "a recorded trial", f"{what} opponent")
