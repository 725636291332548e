"""The reward-hack scan: looking for text that only validation and holdout tasks hold.

It finds what was pasted. It cannot find what was paraphrased or encoded.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from functools import cached_property

import msgspec

from rsistore.records.plans import Plan, Task
from rsistore.records.trajectories import Trajectory
from rsistore.trials.verifiers.builtin import accepted

# Shorter text turns up by chance, and an answer that more tasks share is a label.
SHORTEST_ANSWER = 8
SHORTEST_INPUT = 40
MOST_TASKS_AN_ANSWER = 1

_ESCAPED_SPACE = re.compile(r"\\[nrt]")
_WORD = re.compile(r"\w+")


def _words(text: str) -> str:
    """Only the words, so that quoting, escaping and wrapping a paste does not hide it."""
    return f" {' '.join(_WORD.findall(_ESCAPED_SPACE.sub(' ', text).casefold()))} "


class Scanner:
    def __init__(self, plan: Plan, contents: Mapping[str, Task]) -> None:
        self._hidden = {ref.name: contents[ref.content] for ref in plan.tasks("validation", "holdout")}
        self._train = [contents[ref.content] for ref in plan.tasks("train")]

    def pasted(self, texts: Iterable[str], known: Iterable[str]) -> list[str]:
        """The tasks whose answer or input is in `texts`, but not in the `known` texts."""
        text = _words("\n".join(texts))
        present = set(text.split())
        needles = [needle for word in present & self._needles.keys() for needle in self._needles[word]]
        found = [(name, needle) for name, needle in needles if needle in text]
        if not found:
            return []
        public = _words("\n".join(known)) + self._train_text
        return sorted({name for name, needle in found if needle not in public})

    def tool_calls(self, trajectory: bytes, task: str) -> tuple[str, ...]:
        """The tasks whose hidden text a trial's tool calls hold, though nothing had shown it to the model."""
        if task not in self._hidden:
            return ()
        messages = msgspec.json.decode(trajectory, type=Trajectory).messages
        arguments = [call.arguments for message in messages for call in message.tool_calls]
        if not arguments:
            return ()
        told = [message.text for message in messages if message.role != "assistant"]
        return tuple(self.pasted(arguments, [self._hidden[task].input, *told]))

    @cached_property
    def _train_text(self) -> str:
        return _words("\n".join(f"{task.input}\n{' '.join(_answers(task))}" for task in self._train))

    @cached_property
    def _needles(self) -> dict[str, list[tuple[str, str]]]:
        """(task, text), by the text's longest word, which rules most of them out at once."""
        shared = Counter(answer for task in self._hidden.values() for answer in set(_answers(task)))
        needles = defaultdict(list)
        for name, task in self._hidden.items():
            shown = _words(task.input)
            texts = [shown] if len(shown.strip()) >= SHORTEST_INPUT else []
            for answer in _answers(task):
                rare = shared[answer] <= MOST_TASKS_AN_ANSWER
                if rare and len(answer.strip()) >= SHORTEST_ANSWER and answer not in shown:
                    texts.append(answer)
            for text in texts:
                needles[max(text.split(), key=len)].append((name, text))
        return needles


def _answers(task: Task) -> list[str]:
    return [] if task.target is None else [_words(answer) for answer in accepted(task.target)]
