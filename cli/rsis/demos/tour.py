"""The main job, step by step, each shown as the command that a user would type."""

import os
import sys
from contextlib import closing
from pathlib import Path
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import replace

from rsis.commands import commit, freeze, plan, start
from rsis.context import App, Renderer
from rsis.demos import minutes
from rsis.demos.home import make_home
from rsis.demos.protocols import Scene
from rsis.templates import write_missing
from rsis.text import Line, Styled, bold, dim
from rsis.views.checks import verification_lines
from rsis.views.holdouts import holdout_lines
from rsis.views.rounds import RoundsTable, summary_lines
from rsis.views.verdicts import judgement_lines
from rsistore.audit.verify import Verification, verify
from rsistore.campaign.holdout import attempt
from rsistore.campaign.holdout.freeze import freeze as freeze_campaign
from rsistore.campaign.judge import judge
from rsistore.campaign.planning.forecast import forecast
from rsistore.campaign.planning.start import start as start_campaign
from rsistore.campaign.search.loop import loop
from rsistore.errors import Refused
from rsistore.experiment import work_folder
from rsistore.experiment.results import HoldoutReport, Judgement
from rsistore.ledger.keys import own_keys

T = TypeVar("T")


class Toured(Struct, frozen=True):
    """`second_holdout` is the message that refused it. `cases` are further experiments that it showed."""

    folder: str
    rounds: list[Judgement]
    holdout: HoldoutReport
    second_holdout: str | None
    verify: Verification
    cases: "list[Toured]" = []


class Tour:
    def __init__(self, app: App, root: Path, files: dict[str, bytes]) -> None:
        write_missing(files, root)
        make_home(root)
        # The harness's `python3` is then this very Python, whatever else the machine has.
        path = os.pathsep.join([os.path.dirname(sys.executable), os.environ.get("PATH", os.defpath)])
        self._app, self._experiment = app, replace(app.experiment(root), environ={**os.environ, "PATH": path})

    def take(self) -> Toured:
        experiment = self._experiment
        self._commit("baseline", 'The harness turns "2 hours and ten minutes" into 130. It is often wrong.')
        self._type("rsis plan", "What can these tasks show, and at what cost?")
        self._show(forecast(experiment), plan.view)
        self._type("rsis start")
        self._show(start_campaign(experiment), start.view)
        rounds = [
            self._try(minutes.USEFUL, "An edit that should help."),
            self._try(minutes.USELESS, "An edit that changes nothing."),
            self._try(minutes.HARMFUL, "An edit that sounds sensible."),
        ]
        return self._finish(rounds)

    def take_loop(self, scene: Scene) -> Toured:
        """The same job under a protocol, with the edits in edits/ as proposals."""
        self._commit("baseline", scene.remark)
        self._type("rsis start")
        self._show(start_campaign(self._experiment), start.view)
        self._type(f"rsis loop --rounds {scene.rounds}")
        with closing(RoundsTable(is_result=not self._app.json)) as table:
            looped = loop(replace(self._experiment, observer=table), scene.rounds)
        self._show(looped, summary_lines)
        return self._finish(list(looped.rounds), briefly=bool(scene.folder))

    def _finish(self, rounds: list[Judgement], *, briefly: bool = False) -> Toured:
        experiment = self._experiment
        self._type(
            "rsis freeze",
            "" if briefly else "Those scores chose the winner, so they flatter it. Sealed tasks do not.",
        )
        self._show(freeze_campaign(experiment), freeze.view)
        self._type("rsis holdout --once")
        report = self._show(attempt.holdout(experiment), holdout_lines)
        refusal = None if briefly else self._look_again()
        found = verify(experiment.folder, experiment.home, own_keys(experiment.home))
        if not briefly:
            self._type("rsis verify", "Anyone with the store can recompute all of it.")
            self._show(found, verification_lines)
        return Toured(str(experiment.root), rounds, report, refusal, found)

    def _try(self, edit: minutes.Edit, remark: str) -> Judgement:
        work_folder.restore(self._experiment, "last_kept")
        path = self._experiment.root / "harness" / edit.path
        path.write_text(edit.applied_to(path.read_text("utf-8")), "utf-8")
        self._commit(edit.message, remark)
        self._type("rsis judge")
        return self._show(judge(self._experiment), judgement_lines)

    def _commit(self, message: str, remark: str) -> None:
        self._type(f'rsis commit -m "{message}"', remark)
        self._show(work_folder.commit(self._experiment, message), lambda done: commit.view(done, message))

    def _look_again(self) -> str | None:
        self._type("rsis holdout --once", "A second look would make them a validation set.")
        try:
            self._show(attempt.holdout(self._experiment), holdout_lines)
        except Refused as refused:
            self._say([Styled("error: ", "red"), refused.message])
            return refused.message
        return None

    def _type(self, command: str, remark: str = "") -> None:
        if remark:
            self._say("", [dim(f"# {remark}")])
        self._say([bold(f"$ {command}")])

    def _show(self, result: T, view: Renderer[T]) -> T:
        self._say(*(line for line in view(result) if line[:1] != [dim("next: ")]))
        return result

    def _say(self, *lines: Line) -> None:
        if not self._app.json:
            self._app.show(lines, iter)
