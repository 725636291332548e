"""The importer of a table of scores, in any format that a task file may have. A row is a trial."""

import math
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection
from pathlib import Path

from rsistore.config.keys import Columns
from rsistore.config.text import folded, quoted
from rsistore.errors import BadInput
from rsistore.exchange.importers.base import FoundJob, FoundTrial, reward_out_of
from rsistore.tasks.columns import RowLayout, as_text
from rsistore.tasks.fields import bad_row, cells_of
from rsistore.tasks.rows import opened_rows

_WORDS = {"true": 1, "yes": 1, "pass": 1, "passed": 1, "false": 0, "no": 0, "fail": 0, "failed": 0}
_SUMMARIES = ("total", "grand total", "average", "mean", "overall")
_GAPS = ("", "nan", "na", "n/a", "#n/a", "null", "none")


class _ScoreLayout(RowLayout):
    """Tells the readers which columns mark the header."""

    def __init__(self, task: str, score: str, job: str) -> None:
        super().__init__(Columns(input=task, target=score))
        self.needed = {"task": folded(task), "score": folded(score)} | ({"job": folded(job)} if job else {})
        self.job = folded(job or "job")
        self.known = frozenset([*self.needed.values(), self.job])

    def check(self, found: Collection[str], source: str, *, may_lack_header: bool = False) -> None:
        for setting, name in self.needed.items():
            if name not in found:
                listed = ", ".join(map(quoted, list(found)[:20]))
                message = f"{source} has no column {quoted(name)}; its columns are {listed}"
                raise BadInput("missing_column", message, f"say which it is, with `--set {setting}=NAME`")


def read_table(
    path: Path, task: str = "task", score: str = "score", job: str = "", out_of: float = 1
) -> list[FoundJob]:
    """`task`, `score` and `job` name the columns. Without a `job` column, the file is one job."""
    if not path.exists():
        raise BadInput("file", f"there is no {path}", "give a table with the columns task and score")
    layout = _ScoreLayout(task, score, job)
    with opened_rows(path, layout) as found:
        rows = [(row.where, cells) for row in found if any(map(_text, (cells := cells_of(row)).values()))]
    if not rows:
        raise BadInput("empty", f"{path.name} has no rows", "add one for each trial, with its task and score")
    columns = dict.fromkeys(name for _, cells in rows for name in cells)
    layout.check(columns, path.name)
    if _loosely(last := _text(rows[-1][1].get(layout.needed["task"]))).rstrip(":") in _SUMMARIES:
        cause = f"the last row, {quoted(last)}, may sum up the others"
        raise bad_row(rows[-1][0], cause, "remove it or, if it is a task, move it up")
    jobs, repeats = defaultdict(list), Counter[tuple[str, str]]()
    spellings: dict[str, str] = {}
    for where, cells in rows:
        name, given = (_text(cells.get(layout.needed[key])) for key in ("task", "score"))
        job_name = (
            _text(cells.get(layout.job))
            if layout.job in columns
            else Path(path.name.removesuffix(".gz")).stem
        )
        if not (name and job_name):
            raise bad_row(
                where, f"the row has no {'job' if name else 'task'}", "fill it in, or remove the row"
            )
        if not (name + job_name).replace("\u200d", "").isprintable():
            raise bad_row(where, "the task or job has a control or invisible character", "remove it")
        if (first := spellings.setdefault(_loosely(job_name), job_name)) != job_name:
            cause = f"the job {quoted(job_name)} may be a misspelling of {quoted(first)}"
            raise bad_row(where, cause, "spell them alike, or give them names that differ more")
        repeats[job_name, name] += 1
        trial = name if repeats[job_name, name] == 1 else f"{name}#{repeats[job_name, name]}"
        if given.lower() in _GAPS:
            jobs[job_name].append(FoundTrial(name, None, trial, "infra", "the row has no score"))
        else:
            what = f"{where}: the score is {quoted(given)}"
            number, scale = _number(given), 100 if given.endswith("%") else out_of
            jobs[job_name].append(
                FoundTrial(name, reward_out_of(number, scale, what, "correct the row"), trial)
            )
    return [FoundJob(name, trials) for name, trials in jobs.items()]


def _text(cell: object) -> str:
    return "" if cell is None else " ".join(unicodedata.normalize("NFC", as_text(cell)).split())


def _loosely(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold().rstrip(".")


def _number(text: str) -> float:
    """A comma is a decimal one, unless the number could be a thousand or more."""
    digits = text.removesuffix("%").strip()
    whole, comma, rest = digits.partition(",")
    if comma and (whole == "0" or len(rest) != 3):
        digits = f"{whole}.{rest}"
    try:
        return float(_WORDS.get(digits.lower(), digits))
    except ValueError:
        return math.nan
