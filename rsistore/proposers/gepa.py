"""GEPA as proposer. It searches on train only, under the campaign's budget, and its winner faces the gate."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from rsistore.errors import BadInput, RsisError
from rsistore.proposers import digests
from rsistore.proposers.base import (
    Draft,
    Inadmissible,
    Proposer,
    ProposerReply,
    ProposerTools,
    ProposerView,
    TrainTrial,
)
from rsistore.proposers.texts import editable_texts, read_texts, write_texts

try:
    from gepa.api import optimize
    from gepa.core.adapter import EvaluationBatch, ProposalFn
    from gepa.core.result import GEPAResult
except ImportError:
    raise BadInput("missing_extra", "GEPA is not installed", "install rsistore[gepa]") from None

_PASSES = 4  # over train, unless `count` is given; the first pass is the incumbent's, and is paid for


class _Stop(BaseException):
    """Carries our error through GEPA, which logs an Exception and goes on."""


class GepaProposer(Proposer):
    needs_model = True

    def propose(self, view: ProposerView, tools: ProposerTools) -> ProposerReply:
        start = editable_texts(view, read_texts(view))
        search = _Search(view, tools)
        try:
            for number, draft in enumerate(view.drafts):
                self._optimize(view, search, start, draft, view.seed + number)
        except _Stop as stop:
            raise stop.args[0] from None
        return ProposerReply("\f".join(search.prompts), "\f".join(search.replies))

    def _optimize(
        self, view: ProposerView, search: "_Search", start: dict[str, str], draft: Draft, seed: int
    ) -> None:
        tasks = list(dict.fromkeys(lesson.task for lesson in view.lessons))
        search.draft = draft
        result: GEPAResult[str, int] = optimize(
            seed_candidate=start,
            trainset=tasks,
            adapter=search,
            reflection_lm=search.reflect,
            max_metric_calls=self.context.settings.count or _PASSES * len(tasks),
            logger=search,
            seed=seed,
            skip_perfect_score=False,
        )
        best, scores = result.best_idx, result.val_aggregate_scores
        write_texts(draft, search.as_files(result.candidates[best], start))
        title = f"GEPA's best of {len(scores) - 1} on train: {scores[0]:.2f} → {scores[best]:.2f}"
        draft.hypothesis.write_text(title, "utf-8")


class _Search:
    """GEPA's adapter, reflection model and logger."""

    propose_new_texts: ProposalFn | None = None

    def __init__(self, view: ProposerView, tools: ProposerTools) -> None:
        self._view, self._tools = view, tools
        self._start = read_texts(view)
        self.draft = view.drafts[0]
        self.prompts: list[str] = []
        self.replies: list[str] = []

    def as_files(self, candidate: dict[str, str], start: dict[str, str]) -> dict[str, str]:
        """GEPA strips the text that it proposes, and a file ends with a newline."""
        return {path: text if text == start[path] else f"{text}\n" for path, text in candidate.items()}

    def evaluate(
        self, batch: list[str], candidate: dict[str, str], capture_traces: bool = False
    ) -> EvaluationBatch[TrainTrial | str, str]:
        write_texts(self.draft, self.as_files(candidate, self._start))
        try:
            with _stopping():
                lessons = {lesson.task: lesson for lesson in self._tools.evaluate(self.draft, batch)}
        except Inadmissible as refusal:
            return EvaluationBatch([""] * len(batch), [0.0] * len(batch), [str(refusal)] * len(batch))
        found = [lessons[task] for task in batch]
        return EvaluationBatch([one.output for one in found], [one.reward or 0 for one in found], [*found])

    def make_reflective_dataset(
        self,
        candidate: dict[str, str],
        eval_batch: EvaluationBatch[TrainTrial | str, str],
        components_to_update: list[str],
    ) -> Mapping[str, Sequence[Mapping[str, Any]]]:
        goal = [{"The owner's instructions": self._view.program}] if self._view.program else []
        trials = [
            {"Trial": trace if isinstance(trace, str) else digests.digest(trace)}
            for trace in eval_batch.trajectories or ()
        ]
        return dict.fromkeys(components_to_update, (*goal, *trials))

    def reflect(self, prompt: str | list[dict[str, Any]]) -> str:
        self.prompts.append(str(prompt))
        with _stopping():
            reply = self._tools.complete(self.prompts[-1])
        self.replies.append(reply.text)
        if reply.finish == "length":
            raise ValueError("the reply was cut off")  # GEPA skips this step
        return reply.text

    def log(self, message: str) -> None:
        """GEPA would print its progress otherwise."""


@contextmanager
def _stopping() -> Iterator[None]:
    try:
        yield
    except RsisError as error:
        raise _Stop(error) from None
