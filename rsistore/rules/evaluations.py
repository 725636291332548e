"""The plan of an `rsis eval` question: the campaign's, with any model, and a stage that only measures."""

from msgspec.structs import replace

from rsistore.gates.base import spec_of
from rsistore.gates.sweep import Sweep
from rsistore.records.plans import Plan, Stage
from rsistore.records.settings import ModelSettings, Split
from rsistore.records.trials import EVAL, Question
from rsistore.rules.checks import expect
from rsistore.rules.state import Campaign, Objects


def evaluating(plan: Plan, model: ModelSettings | None, split: Split) -> Plan:
    return replace(plan, model=model, stages=plan.stages | {EVAL: Stage(spec_of(Sweep()), (split,))})


def check_evaluation(question: Question, plan: Plan, campaign: Campaign | None, objects: Objects) -> None:
    expect(len(question.arms), 1, "the arms of an evaluation")
    pinned = objects.get(campaign.plan, Plan) if campaign else plan
    allowed = evaluating(pinned, plan.model, plan.stages[EVAL].splits[0])
    expect(plan == allowed, True, "an evaluation that changes only the plan's model")
