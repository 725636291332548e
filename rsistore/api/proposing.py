"""A function as the loop's proposer."""

import signal
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from rsistore.api.arguments import Soon, checked_function, write_texts
from rsistore.errors import BadInput, Stopped
from rsistore.proposers.base import Exhausted, Proposer, ProposerReply, ProposerTools, ProposerView
from rsistore.trials.calling import awaited
from rsistore.trials.functions.executor import read_texts


class Lesson(NamedTuple):
    """One train trial. `reward` is 0 if it left nothing to grade, and `feedback` then says why."""

    input: str
    targets: list[str]
    output: str
    reward: float
    feedback: str


class Attempt(NamedTuple):
    hypothesis: str
    verdict: str


@dataclass(frozen=True, kw_only=True)
class Briefing:
    """What a proposer function is given: train trials, and of validation only the verdicts."""

    round: int
    seed: int
    lessons: list[Lesson]
    attempts: list[Attempt]
    _complete: Callable[[str], str] = field(repr=False)

    def ask(self, prompt: str) -> str:
        """The reply of the proposer's model, or else the harness's. The budget pays for it."""
        return self._complete(prompt)


ProposedEdit: TypeAlias = Mapping[str, str] | tuple[Mapping[str, str], str] | None
Propose: TypeAlias = Callable[[dict[str, str], Briefing], Soon[ProposedEdit]]


class FunctionProposer(Proposer):
    def __init__(self, function: Propose, *, has_model: bool) -> None:
        self._described = checked_function(function, "prompts", "briefing")
        self._has_model = has_model
        self.name = f"function {self._described.name}"

    def propose(self, view: ProposerView, tools: ProposerTools) -> ProposerReply:
        """An exception in the function is its author's to see: it ends the loop, and uses up no round."""
        briefing = self._briefing(view, tools)
        for draft in view.drafts:
            before = read_texts(draft.harness)
            with _interruptible():
                edit = awaited(self._described.function(dict(before), briefing))
            if edit is None:
                if draft is view.drafts[0]:
                    raise Exhausted
                break
            texts, hypothesis = edit if isinstance(edit, tuple) and len(edit) == 2 else (edit, "")
            if not isinstance(texts, Mapping):
                hint = "return the changed prompts in a dict, (that dict, a hypothesis), or None to stop"
                raise BadInput("function", f"the proposer returned {edit!r:.60}", hint)
            if changed := {name: text for name, text in texts.items() if before.get(name) != text}:
                write_texts(changed, draft.harness)
            draft.hypothesis.write_bytes(str(hypothesis).encode(errors="replace"))
        return ProposerReply(prompt=self._described.text())

    def _briefing(self, view: ProposerView, tools: ProposerTools) -> Briefing:
        def complete(prompt: str) -> str:
            if not self._has_model:
                hint = 'name one in `settings`: {"proposer": {"model": "openai/gpt-5-mini"}}'
                raise BadInput("config", "the proposer asked a model, and the experiment has none", hint)
            return tools.complete(prompt).text

        lessons = [
            Lesson(
                one.input,
                list(one.target),
                one.output,
                one.reward or 0.0,
                one.feedback if one.reward is not None else one.stderr or one.ending,
            )
            for one in view.lessons
        ]
        attempts = [Attempt(one.hypothesis, one.verdict) for one in view.attempts]
        return Briefing(
            round=view.round, seed=view.seed, lessons=lessons, attempts=attempts, _complete=complete
        )


@contextmanager
def _interruptible() -> Iterator[None]:
    """A session only notes a Ctrl-C, and the user's function would never look at the note."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        yield
    except KeyboardInterrupt:
        raise Stopped("interrupted", "interrupted", "finished work is kept; call `loop` again") from None
    finally:
        signal.signal(signal.SIGINT, before)
