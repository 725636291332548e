"""What can be seen of a suite's scoring before a trial is paid for. Nothing here reads a sealed task."""

import dataclasses
import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from statistics import fmean

from msgspec import Struct
from msgspec.structs import replace

from rsistore.campaign.planning.planner import LivePlan
from rsistore.config.extensions import VERIFIERS, Extension
from rsistore.config.text import quoted
from rsistore.records.plans import Plan, Task, TaskRef
from rsistore.records.settings import Split
from rsistore.trials.verifiers.answers.choices import options_in
from rsistore.trials.verifiers.answers.verifier import final_answer
from rsistore.trials.verifiers.builtin import accepted
from rsistore.trials.verifiers.functions import call_verifier

_SAMPLE = 100
_COMPARED_TARGETS = 40
_LONG_WORDS = 30
_SHOWN = 2000
_NO_ANSWER = "I do not know, so I cannot answer that."
_USE_ANSWER = 'verifier = "answer" compares only the final answer'
_LIST_AS_TEXT = re.compile(r"""\[\s*(["']).*\1\s*\]""", re.DOTALL)
_MEANT_AS_PATTERN = re.compile(r"[\\^|\[]|\.[*+]|\(\?|\$$")


class TaskExample(Struct, frozen=True):
    """A train task as the harness gets it. A long input is cut in the middle."""

    id: str
    input: str
    target: list[str]  # the accepted answers, as the verifier takes them


def open_under(pinned: Plan, draft: LivePlan) -> LivePlan:
    """The draft with only the tasks that the pinned plan shows too.

    An edit of the inputs or the shares places tasks anew, and may be undone once the forecast is seen.
    """

    def kept(refs: Sequence[TaskRef], split: Split) -> tuple[TaskRef, ...]:
        known = {key for ref in pinned.tasks(split) for key in (ref.name, ref.fingerprint)}
        return tuple(ref for ref in refs if ref.name in known or ref.fingerprint in known)

    suites = {
        name: replace(
            suite,
            train=kept(suite.train, "train"),
            validation=() if suite.train else kept(suite.validation, "validation"),
        )
        for name, suite in draft.plan.suites.items()
    }
    return dataclasses.replace(draft, plan=replace(draft.plan, suites=suites))


def examples_of(draft: LivePlan) -> dict[str, TaskExample]:
    examples = {}
    for name, suite in draft.plan.suites.items():
        for task in (draft.tasks[ref.content] for ref in suite.train[:1] if not suite.seeds):
            answers = [] if task.target is None else accepted(task.target)
            answers = list(map(final_answer, answers)) if suite.verifier == "answer" else answers
            examples[name] = TaskExample(task.id, _shortened(task.input), list(map(_shortened, answers)))
    return examples


def _shortened(text: str) -> str:
    return text if len(text) <= _SHOWN else f"{text[: _SHOWN // 2]} […] {text[-_SHOWN // 2 :]}"


def scoring_warnings(draft: LivePlan) -> Iterator[str]:
    """Only a built-in verifier is tried, since another may be slow or cost money."""
    for name, suite in draft.plan.suites.items():
        # A proposer may see these warnings, so they draw on validation only where nothing is trained.
        refs = sorted(suite.train or suite.validation, key=lambda ref: ref.fingerprint)
        tasks, found = [draft.tasks[ref.content] for ref in refs], []
        if any("group" in task.metadata and not task.group for task in tasks):
            found.append(
                'the column `group` is not used; for related tasks, set columns = { group = "group" }'
            )
        if suite.verifier not in ("answer", "number", "contains"):
            found += [f'{note}; "answer" accepts both' for note in draft.notes.get(name, ())]
        if (
            tasks
            and not suite.goal
            and isinstance(suite.verifier, str)
            and suite.verifier in VERIFIERS.built_in
        ):
            probe = _Probe(suite.verifier, VERIFIERS.load(suite.verifier, suite.plugin), tasks)
            found += probe.warnings() if all(task.target is not None for task in tasks) else []
        yield from (f"in {name}, {warning}" for warning in found)


class _Probe:
    """Tries a verifier on outputs that are made from the targets."""

    def __init__(self, name: str, verifier: Extension, tasks: Sequence[Task]) -> None:
        self._name, self._verifier, self._tasks, self._sample = name, verifier, tasks, tasks[:_SAMPLE]

    def warnings(self) -> Iterator[str]:
        checks = (self._odd_targets, self._nested_targets, self._failing_targets, self._constant_outputs)
        yield from (warning for check in checks if (warning := next(check(), None)))

    def _passes(self, output: str, task: Task) -> bool:
        grade = json.loads(call_verifier(self._verifier, output, task, bool).stdout or b"0")
        return bool(grade["reward"] if isinstance(grade, dict) else grade)

    def _odd_targets(self) -> Iterator[str]:
        name = self._name
        if name == "regex":
            return
        for task in self._tasks[: 10 * _SAMPLE]:
            target = accepted(task.target)[0]
            shown, result = quoted(target), final_answer(target)
            if name in ("exact", "contains") and result != target.strip():
                yield f'"{name}" demands all of a worked target such as {shown}; {_USE_ANSWER}'
            elif len(result.split()) > _LONG_WORDS and not isinstance(task.target, dict):
                yield f"a target such as {shown} is too long to be matched; use a rubric or a command"
            elif isinstance(task.target, str) and _LIST_AS_TEXT.fullmatch(target):
                yield f"the target {shown} is text, so its items are not accepted answers; use JSON Lines"
            elif isinstance(task.target, dict) and name != "answer":
                yield f'the target {shown} is an object; name a part in `columns`, or use "answer"'
            elif name == "answer" and re.fullmatch(r"-?\d+,\d\d?", target):
                yield f"the target {shown} is read as two numbers; write a decimal with a point"
            elif (
                re.fullmatch(r"\d", target)
                and (options := options_in(task.input))
                and target not in options.values()
            ):
                yield f'the options have letters, but a target is {shown}; set labels = ["A", "B", …]'

    def _nested_targets(self) -> Iterator[str]:
        if self._name not in ("contains", "regex"):
            return
        by_target = {accepted(task.target)[0]: task for task in self._tasks}
        for inner in sorted(by_target, key=len)[:_COMPARED_TARGETS]:
            own = {answer.casefold() for answer in accepted(by_target[inner].target)}
            for outer in by_target:
                is_inside = outer.casefold() not in own and inner.casefold() in outer.casefold()
                if is_inside and self._passes(outer, by_target[inner]):
                    passes = f'"{self._name}" passes {quoted(outer)}'
                    yield f"{passes} where the target is {quoted(inner)}; {_USE_ANSWER}"

    def _failing_targets(self) -> Iterator[str]:
        for task in self._sample:
            target = accepted(task.target)[0]
            # With a `pattern`, an output is meant to be more than its target.
            is_literal = not (self._name == "regex" and _MEANT_AS_PATTERN.search(target))
            if is_literal and not self._verifier.settings.get("pattern") and not self._passes(target, task):
                yield f"the target {quoted(target)} fails as its own answer; {_USE_ANSWER}"

    def _constant_outputs(self) -> Iterator[str]:
        counts = Counter(accepted(task.target)[0] for task in self._sample)
        usual = counts.most_common(1)[0][0]
        outputs = [("an empty output", "", 0.1), (f"the output {quoted(_NO_ANSWER)}", _NO_ANSWER, 0.2)]
        if len(self._sample) >= 10:
            outputs.append((f"always answering {quoted(usual)}", usual, 0.8))
            if 1 < len(counts) <= len(self._sample) / 3:
                outputs.append(("an output that lists every target", " or ".join(counts), 0.8))
        for described, output, too_high in outputs:
            if (score := fmean(self._passes(output, task) for task in self._sample)) >= too_high:
                yield f'{described} scores {score:.2f} under "{self._name}", so a gain may mean nothing'
