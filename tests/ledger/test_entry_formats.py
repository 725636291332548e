"""An entry has format 2 exactly when the first release could not decode it, or something that it names."""

from contextlib import closing
from pathlib import Path
from typing import Literal

import msgspec
import pytest
from msgspec.structs import replace

from rsistore.gates.paired import PairedPolicy
from rsistore.ledger.formats import FormatFinder
from rsistore.ledger.reader import read_entry
from rsistore.ledger.writer import writing
from rsistore.records import events
from rsistore.records.base import Kind, encode
from rsistore.records.plans import Plan
from rsistore.records.trials import Question, Receipt
from rsistore.store.index import Index
from rsistore.store.objects import Store
from support.forgery import records_of

FORMAT_1 = Path(__file__).parents[2] / "fixtures" / "format-1"


def formats(job):
    return [entry["format"] for entry in records_of(job, Kind.ENTRY).values()]


@pytest.fixture
def ledger(finished):
    with writing(finished.root / ".rsis", finished.home) as opened:
        yield opened


@pytest.mark.parametrize("pack", ["experiment/.rsis/packs/000001.pack", "gates.bundle", "withheld.bundle"])
def test_all_that_the_release_wrote_would_get_format_1_again(pack):
    with closing(Store(FORMAT_1 / pack, Index())) as store:
        entries = [span.id for span in store.unindexed() if span.kind == Kind.ENTRY]
        finder = FormatFinder(store)
        assert {finder.of_event(read_entry(store, entry).event) for entry in entries} == {1}


def test_a_new_event_or_a_new_field_or_value_in_one_is_format_2(ledger):
    class Novel(events.Event, frozen=True, tag="novel"):
        pass

    class Wider(events.HoldoutResumed, frozen=True, tag="holdout_resumed"):
        novel: Literal[1] | msgspec.UnsetType = msgspec.UNSET

    commit = ledger.state.summary.head
    rejections = [events.Rejected(commit, result, "", commit) for result in ("discard", "novel")]
    found = map(FormatFinder(ledger.store).of_event, [Novel(), Wider(), Wider(1), *rejections])
    assert list(found) == [2, 1, 2, 1, 2]


def judged_by(plan, **gate):
    stage = plan.stages["judge"]
    return replace(plan, stages=plan.stages | {"judge": replace(stage, gate=replace(stage.gate, **gate))})


def with_setting(plan, **setting):
    return judged_by(plan, settings=plan.stages["judge"].gate.settings | setting)


def with_task(plan, store, split, **fields):
    suite, content = (
        plan.suites["count"],
        {"id": "a", "input": "b", "target": 1, "split": None, "metadata": {}},
    )
    task = replace(suite.train[0], content=store.put_bytes(encode(content | fields)))
    return replace(plan, suites={"count": replace(suite, **{split: (task,)})})


PLANS = {
    "another seed": (1, lambda plan, _: replace(plan, seed=5)),
    "another task": (1, lambda plan, store: with_task(plan, store, "train")),
    "a sealed task's field": (1, lambda plan, store: with_task(plan, store, "holdout", novel=1)),
    "a task's field": (2, lambda plan, store: with_task(plan, store, "train", novel=1)),
    "a protocol": (2, lambda plan, _: replace(plan, protocol="novel")),
    "a gate": (2, lambda plan, _: judged_by(plan, name="novel")),
    "a gate's version": (2, lambda plan, _: judged_by(plan, version=99)),
    "a gate's setting": (2, lambda plan, _: with_setting(plan, novel=1)),
    "a setting's value": (2, lambda plan, _: with_setting(plan, scope="novel")),
}


def test_a_question_has_the_format_of_its_plan_and_its_open_tasks(ledger):
    store, campaign, found = ledger.store, ledger.state.summary.campaign, {}
    pinned = store.get(campaign.plan, Plan)
    stages = {name: pinned.stages[name] for name in ("run", "holdout")} | PairedPolicy().stages()
    released = replace(pinned, protocol="paired", stages=stages)
    for name, (_, change) in PLANS.items():
        plan = store.put(change(released, store))
        question = store.put(replace(store.get(campaign.holdout_consumed, Question), plan=plan))
        found[name] = FormatFinder(store).of_event(events.Asked(question))
    assert found == {name: expected for name, (expected, _) in PLANS.items()}


def test_sealed_tasks_count_once_the_holdout_opens(ledger):
    store, campaign = ledger.store, ledger.state.summary.campaign
    plan = store.put(with_task(store.get(campaign.plan, Plan), store, "holdout", novel=1))
    question = store.put(replace(store.get(campaign.holdout_consumed, Question), plan=plan))
    opened = events.HoldoutOpened(events.SignOff("holdout_consumed", None, question, plan, None), 1)
    assert FormatFinder(store).of_event(opened) == 2


def test_one_new_receipt_makes_its_batch_format_2(finished, ledger):
    *_, known = records_of(finished, Kind.RECEIPT)
    finder = FormatFinder(ledger.store)
    finder.of_record(replace(ledger.store.get(known, Receipt), ending="novel"), "f" * 64)
    batches = [events.Recorded((known,), 0), events.Recorded((known, "f" * 64), 0)]
    assert list(map(finder.of_event, batches)) == [1, 2]


def test_a_marked_entry_has_format_2_and_the_next_has_not(started):
    with writing(started.root / ".rsis", started.home) as ledger:
        ledger.append(events.Recorded((), 0), min_format=2)
    started.commit("next", {"knows": "56\n"})
    assert formats(started)[-3:] == [1, 2, 1]
    assert started.json("verify")["ok"]
