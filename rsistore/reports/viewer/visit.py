"""The store as the viewer reads it, and what one request for a page has to go on."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Generic, NamedTuple, TypeVar
from urllib.parse import urlencode

from rsistore.errors import BadInput
from rsistore.experiment.handle import Experiment
from rsistore.ledger.reader import History
from rsistore.queries.browsing.questions import (
    QuestionResults,
    QuestionRow,
    is_run,
    question_in_progress,
    question_results,
    question_row,
    questions_in,
)
from rsistore.records.base import short
from rsistore.reports.content import CampaignContent
from rsistore.reports.viewer.labelling import LabelWriter
from rsistore.store.locks import is_running_trials
from rsistore.store.objects import PACK

T = TypeVar("T")

_KEPT_RESULTS = 24


class ViewedStore:
    """One thread uses it. A store is opened for each page, since an open reader would make its index grow."""

    def __init__(self, experiment: Experiment, root: str, trusted_keys: Collection[str]) -> None:
        self.experiment, self.root, self.trusted_keys = experiment, root, trusted_keys
        self.is_bundle = experiment.folder.is_file()
        self.title = experiment.folder.stem if self.is_bundle else experiment.root.name
        self.labels = LabelWriter(experiment)
        self._results: dict[str, tuple[object, QuestionResults]] = {}
        self._decided: dict[str, QuestionRow] = {}
        self._listed: tuple[object, list[str]] = None, []
        self._in_progress: tuple[int, str | None] = 0, None  # as of so many entries
        self._open = ExitStack()
        self._bundle = self._open.enter_context(experiment.reading()) if self.is_bundle else None

    def close(self) -> None:
        self._open.close()

    def version(self) -> str:
        """It changes whenever a page may have. Nothing is read for it, so a browser may ask often."""
        if self.is_bundle:
            return "bundle"
        pack, is_running = (self.experiment.folder / PACK).stat(), is_running_trials(self.experiment.folder)
        return f"{pack.st_ino}-{pack.st_size}-{pack.st_mtime_ns}-{is_running:d}-{self.labels.changes}"

    @contextmanager
    def reading(self) -> Iterator[History]:
        with ExitStack() as stack:
            yield self._bundle or stack.enter_context(self.experiment.reading())

    def in_progress(self, history: History) -> str | None:
        entries = history.state.summary.entries
        known = self._in_progress if self._in_progress[0] <= entries else (0, None)
        self._in_progress = entries, question_in_progress(history, *known)
        return self._in_progress[1]

    def newest_questions(self, history: History, campaign: int, *, runs: bool) -> Iterator[str]:
        """The runs, or else all other questions. Their list is kept until the ledger grows."""
        if self._listed[0] != (state := (history.state.summary.tip, campaign)):
            self._listed = state, questions_in(history, campaign)
        return (question for question in self._listed[1] if is_run(history, question) == runs)

    def row(self, history: History, question_id: str) -> QuestionRow:
        known = self._decided.get(question_id)
        if known and known.decision == history.state.decisions.get(question_id):
            return known
        if (row := question_row(history, question_id)).decision:
            self._decided[question_id] = row
        return row

    def results(self, history: History, question_id: str) -> QuestionResults:
        """Kept until the question changes, so that to page through its tasks costs little."""
        state = history.state.decisions.get(question_id) or history.state.summary.tip
        known = self._results.pop(question_id, None)
        results = known[1] if known and known[0] == state else question_results(history, question_id)
        self._results[question_id] = state, results
        if len(self._results) > _KEPT_RESULTS:
            del self._results[next(iter(self._results))]
        return results


class Paged(NamedTuple, Generic[T]):
    items: list[T]
    number: int
    has_more: bool


@dataclass
class Visit:
    """`given` holds the parts of the address: those of its path, and its query."""

    viewed: ViewedStore
    history: History
    given: Mapping[str, str]
    version: str

    def link(self, *path: str, **query: object) -> str:
        kept = urlencode({name: value for name, value in query.items() if value}, errors="replace")
        return f"{self.viewed.root}/{'/'.join(path)}{'?' if kept else ''}{kept}"

    def number(self, name: str) -> int:
        """0 if it is not given."""
        text = self.given.get(name) or "0"
        if not (text.isascii() and text.isdigit() and len(text) < 10):
            raise BadInput("address", f"`{name}` must be a whole number", "go back to the first page")
        return int(text)

    def choice(self, name: str, choices: Collection[str]) -> str:
        """The first, if it is not given."""
        if (chosen := self.given.get(name) or next(iter(choices))) not in choices:
            raise BadInput(
                "address", f"`{name}` must be one of {', '.join(choices)}", "go back to the first page"
            )
        return chosen

    def paged(self, items: Iterable[T], size: int, number: int = 0) -> Paged[T]:
        number = number or self.number("page") or 1
        found = list(islice(items, (number - 1) * size, number * size + 1))
        return Paged(found[:size], number, len(found) > size)

    def results(self, question_id: str) -> QuestionResults:
        return self.viewed.results(self.history, question_id)

    def content(self, number: int) -> CampaignContent | None:
        """None for what came before the first `start`."""
        return CampaignContent(self.history, self.history.state.campaign_numbered(number)) if number else None

    def namer(self, number: int) -> Callable[[str], str]:
        content = self.content(number)
        return content.name_of if content else short

    @cached_property
    def campaign_number(self) -> int:
        latest = self.history.state.summary.campaign_number
        if (number := self.number("campaign") or latest) > latest:
            raise BadInput("campaign", f"there is no campaign {number}", "go back to the first page")
        return number

    @cached_property
    def is_running(self) -> bool:
        return is_running_trials(self.viewed.experiment.folder)

    @cached_property
    def running_question(self) -> str | None:
        return self.viewed.in_progress(self.history) if self.is_running else None
