"""Any program as proposer, such as a coding agent. It starts in its view, with a guide on standard input."""

from rsistore.errors import BadInput, Stopped, last_line
from rsistore.proposers.base import Proposer, ProposerContext, ProposerReply, ProposerTools, ProposerView
from rsistore.proposers.evaluate_tool import EvaluateTool
from rsistore.proposers.view_files import HistoryFolder, guide, write_view

_CANNOT_START = (126, 127)  # the shell's codes


class CommandProposer(Proposer):
    def __init__(self, context: ProposerContext) -> None:
        settings = context.settings
        if settings.evaluations and context.harness.sandbox == "docker" and not settings.unconfined:
            message = "`proposer.evaluations` needs a view that is shared while the command runs"
            raise BadInput("config", message, 'a container has only a copy; use the "bwrap" sandbox')
        self._run, self._evaluations = settings.run or "", settings.evaluations
        self._history = HistoryFolder()

    def propose(self, view: ProposerView, tools: ProposerTools) -> ProposerReply:
        write_view(view)
        with self._history.placed_in(view):
            return self._run_in(view, tools)

    def _run_in(self, view: ProposerView, tools: ProposerTools) -> ProposerReply:
        prompt, harness = guide(view), view.drafts[0].harness.relative_to(view.folder)
        variables = {"RSIS_ROUND": str(view.round), "RSIS_SEED": str(view.seed)}
        run = f'export RSIS_HARNESS="$PWD/{harness}"\n{self._run}'
        if self._evaluations:
            prompt += (
                f"\nYou may try a harness on train {self._evaluations} times, with `./evaluate FOLDER`.\n"
            )
            tool = EvaluateTool(view, tools, self._evaluations)
            ended = tool.serve(lambda: tools.execute(run, view.folder, prompt, variables))
        else:
            ended = tools.execute(run, view.folder, prompt, variables)
        reply = (ended.stdout + ended.stderr).decode(errors="replace")
        cause = last_line(ended.stderr.decode(errors="replace"))[:200]
        if ended.code in _CANNOT_START:  # every later round would be lost in the same way
            hint = "it starts in its view: give an absolute path, and if it is confined see `proposer.mounts`"
            raise Stopped("proposer", f"`proposer.run` cannot start: {cause}", hint)
        if ended.ending == "exited":
            return ProposerReply(prompt, reply)
        how = f"exit code {ended.code}" if ended.ending == "crashed" else ended.ending.replace("_", " ")
        return ProposerReply(prompt, reply, f"the command failed ({how})" + (f": {cause}" if cause else ""))
