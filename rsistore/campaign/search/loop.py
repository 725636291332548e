"""The unattended loop: rounds until there are enough, or something says stop."""

from itertools import takewhile

from msgspec import UNSET
from msgspec.structs import asdict, replace

from rsistore.campaign.execution.session import Session, searching_session
from rsistore.campaign.search import briefing
from rsistore.campaign.search.earlier_rounds import EarlierRounds
from rsistore.campaign.search.proposer_tools import model_of, variables_of
from rsistore.campaign.search.round_context import SessionRound
from rsistore.config.extensions import PROPOSERS
from rsistore.errors import BadInput, Refused, Stopped
from rsistore.experiment.handle import Experiment
from rsistore.experiment.results import LoopResult, Round
from rsistore.ledger.reader import History
from rsistore.ledger.revisions import tree_of
from rsistore.proposers.base import Exhausted, Proposer
from rsistore.proposers.registry import proposer_of
from rsistore.queries.verdicts import judgement_from
from rsistore.records.events import RoundEnded
from rsistore.records.proposals import Proposal, RoundOutcome
from rsistore.records.settings import ProposerSettings
from rsistore.rules import protocol
from rsistore.searches.base import Search
from rsistore.searches.registry import search_of

MOST_INFRA = 0.2
_FEWEST_TRIALS = 20  # below which a share of failures says little


def loop(
    experiment: Experiment,
    rounds: int | None = None,
    proposer: Proposer | None = None,
    *,
    close_failed: bool = False,
) -> LoopResult:
    """`rounds` is the campaign's total, by default its protocol's. `proposer` replaces rsis.toml's."""
    with searching_session(experiment, close_failed) as session:
        settings = session.terms.proposer or ProposerSettings()
        proposer = proposer or _configured_proposer(session)
        if not session.plan.tasks("train") and (proposer.learns or settings.smoke):
            raise BadInput("tasks", "no task is in the train split", "a proposer needs some to learn from")
        search = search_of(session.plan)
        ended, rounds = ended_rounds(session.ledger), rounds or search.rounds
        first, program = len(ended) + 1, ""
        for played in ended:
            experiment.observer.round_ended(played, rounds)
        earlier = EarlierRounds(session.ledger)
        while not (stopped := _reason_to_stop(ended, rounds, settings)):
            program = briefing.program(session, settings, program)
            context = SessionRound(session, proposer, settings, program, rounds, earlier)
            try:
                if context.round == first:
                    search.prepare(context)
                ended.append(_play(session, context, search))
            except Exhausted:
                stopped = "exhausted"
                break
            except Stopped as error:
                kind = error.kind if error.kind in ("budget", "interrupted") else "infra"
                error.partial = _looped(session, [*ended, *_unfinished(session, context, kind)], kind)
                raise
            experiment.observer.round_ended(ended[-1], rounds)
        search.finish(SessionRound(session, proposer, settings, program, rounds, earlier))
        return _looped(session, ended, stopped)


def ended_rounds(history: History) -> list[Round]:
    outcomes = history.state.rounds_of(protocol.started(history.state).number)
    proposals = EarlierRounds(history).proposals()
    return [_round(history, *both) for both in zip(proposals, outcomes, strict=False)]


def _configured_proposer(session: Session) -> Proposer:
    settings, live = session.terms.proposer, session.live.config.proposer
    if not (settings or live):
        hint = 'add a `[proposer]` table, such as `kind = "llm"`, and run `rsis amend`'
        raise BadInput("config", "rsis.toml names no proposer", hint)
    PROPOSERS.check_installed(settings.plugin if settings else UNSET)
    if not (settings and live) or settings != live.pinned():
        message = "`[proposer]` in rsis.toml is not the one on record"
        raise Refused("proposer_changed", message, "record the change with `rsis amend`")
    tree = tree_of(session.ledger, protocol.started(session.ledger.state).last_kept)
    proposer = proposer_of(settings, session.plan.harness, tree, session.experiment.root)
    variables_of(session, settings)
    if proposer.needs_model:
        if not (model := model_of(session, settings)):
            hint = "name one in `proposer.model`, and run `rsis amend`"
            raise BadInput("config", f'rsis.toml: the proposer "{settings.kind}" has no model', hint)
        session.models.gateway.check(model)
    if settings.unconfined:
        session.experiment.observer.warn("the proposer is unconfined: nothing keeps it from the sealed tasks")
    if settings.env:
        session.experiment.observer.warn("what is spent with the keys in `proposer.env` is not in the budget")
    return proposer


def _reason_to_stop(ended: list[Round], rounds: int, settings: ProposerSettings) -> str | None:
    if len(ended) >= rounds:
        return "rounds"
    misses = list(takewhile(lambda earlier: earlier.verdict not in ("keep", "undecided"), reversed(ended)))
    return "patience" if settings.patience and len(misses) >= settings.patience else None


def _play(session: Session, context: SessionRound, search: Search) -> Round:
    session.check_running()
    _check_infra(session)
    session.recheck_plan()
    if not context.proposal:  # a proposal that no trial could judge is not worth paying for
        session.meter.check_trial(0)
    ran_before = session.ran
    outcome = context.play(search)
    assert context.proposal, "every search asks the proposer"
    session.ledger.append(RoundEnded(context.round, outcome))
    ended = _round(session.ledger, context.proposal, outcome)
    return replace(ended, ran=session.ran - ran_before, spent=session.spending)


def _check_infra(session: Session) -> None:
    failed, ran = session.outcomes["infra"] + session.outcomes["ineligible"], session.ran
    if ran >= _FEWEST_TRIALS and failed > MOST_INFRA * ran:
        message = f"infrastructure failed {failed:,} of {ran:,} trials, which is more than {MOST_INFRA:.0%}"
        raise Stopped(
            "infra", message, "check the provider, sandbox and verifier, then run the command again"
        )


def _unfinished(session: Session, context: SessionRound, reason: str) -> list[Round]:
    if not (context.proposal and context.proposal.commits):
        return []
    return [
        _round(
            session.ledger, context.proposal, RoundOutcome("undecided", reason, context.proposal.commits[0])
        )
    ]


def _round(history: History, proposal: Proposal, outcome: RoundOutcome) -> Round:
    judged = judgement_from(history, outcome, proposal.failure or "")
    incumbent = briefing.incumbent_of(history, proposal)
    last_kept = judged.candidate if outcome.result == "keep" else incumbent
    judged = replace(judged, incumbent=incumbent, last_kept=last_kept)
    return Round(**asdict(judged), round=proposal.round)


def _looped(session: Session, rounds: list[Round], stopped: str) -> LoopResult:
    return LoopResult(rounds, stopped, protocol.started(session.ledger.state).last_kept, session.spending)
