"""Whether the arms that `freeze` declares are what its analyses say that they are."""

from collections.abc import Iterable, Mapping, Sequence

from rsistore.gates.base import Outcome, classify
from rsistore.gates.pareto import Point, pareto, points_of, suite_winners
from rsistore.gates.sweep import Sweep
from rsistore.records.analyses import Analyses
from rsistore.records.base import record_id
from rsistore.records.events import Frozen
from rsistore.records.plans import RUN
from rsistore.records.snapshots import Commit, Tree
from rsistore.records.trials import Decision, Question
from rsistore.rules.checks import expect, expect_commit
from rsistore.rules.questions import AskedQuestion
from rsistore.rules.state import Campaign, Objects, State, asking_key

# The train trials that show whether a hybrid works.
HYBRID_CHECK = Sweep(limit=40)


def scored_points(state: State, campaign: Campaign, objects: Objects) -> list[Point]:
    decisions = [objects.get(dated.id, Decision) for dated in state.decisions_of(campaign.number)]
    return points_of((objects.get(decision.question, Question), decision) for decision in decisions)


def finalists_among(points: Sequence[Point]) -> list[Point]:
    """H0, the frontier and each suite's winner, oldest first."""
    chosen = [*points[:1], *pareto(points), *suite_winners(points).values()]
    return [point for point in points if point in chosen]


def hybrid_tree(baseline: Tree, candidate: Tree, paths: Iterable[str]) -> Tree:
    files = candidate.files | {path: baseline.files.get(path) for path in paths}
    return Tree({path: file for path, file in files.items() if file})


def paths_of(modules: Mapping[str, Sequence[str]], names: Iterable[str]) -> list[str]:
    return sorted(path for name in names for path in modules.get(name, ()))


def hybrid_check_of(state: State, campaign: Campaign, tree: str, objects: Objects) -> list[Outcome] | None:
    """None unless all of its trials are on record."""
    if not (question := state.questions.get(asking_key(campaign.number, campaign.plan, RUN, [tree]))):
        return None
    asked = AskedQuestion(state, objects, question)
    filled = [asked.filled(slot) for slot in HYBRID_CHECK.slots(asked.case)]
    return [classify(one[1]) for one in filled if one] if all(filled) else None


def works(hybrid: Sequence[Outcome], candidate: Sequence[Outcome]) -> bool:
    """It may score anything, but must be graded at least three quarters as often as the candidate."""
    graded, usual = (sum(outcome.kind == "scored" for outcome in side) for side in (hybrid, candidate))
    return graded > 0 and 4 * graded >= 3 * usual


def check_declared(state: State, campaign: Campaign, event: Frozen, compared: int, objects: Objects) -> None:
    analyses, trees = event.analyses, [arm.tree for arm in event.arms]
    for arm in event.arms:
        expect_commit(state, arm.commit)
        expect(arm.tree, objects.get(arm.commit, Commit).tree, "an arm's tree")
    expect(len(set(trees)), len(trees), "the number of distinct arms")
    expect({*range(compared), *_arms_named(analyses)}, set(range(len(trees))), "the arms of the analyses")
    if analyses.checkpoints:
        kept = [objects.get(commit, Commit).tree for commit in campaign.checkpoints]
        expect([trees[arm] for arm in analyses.checkpoints], kept, "the checkpoints")
    if analyses.finalists:
        finalists = [point.arm.tree for point in finalists_among(scored_points(state, campaign, objects))]
        expect([trees[arm] for arm in analyses.finalists], finalists, "the finalists")
    if analyses.modules or analyses.hybrids:
        _check_hybrids(state, campaign, analyses, trees, compared, objects)
    expect(
        analyses.control_trials <= state.summary.spent.trials, True, "a control within the search's trials"
    )


def _arms_named(analyses: Analyses) -> list[int]:
    hybrids = (hybrid.arm for hybrid in analyses.hybrids if hybrid.arm is not None)
    sources = (arm for source in analyses.sources for arm in (source.baseline_arm, source.candidate_arm))
    return [*analyses.checkpoints, *analyses.finalists, *hybrids, *sources]


def _check_hybrids(
    state: State, campaign: Campaign, analyses: Analyses, trees: list[str], compared: int, objects: Objects
) -> None:
    modules = analyses.modules
    baseline, candidate = (objects.get(trees[arm], Tree) for arm in (0, compared - 1))
    expect(paths_of(modules, modules), candidate.changed_paths(baseline), "the modules' files")
    alone = sorted(hybrid.modules[0] for hybrid in analyses.hybrids if len(hybrid.modules) == 1)
    expect(alone, sorted(modules), "the modules that go back")
    usual = hybrid_check_of(state, campaign, trees[compared - 1], objects)
    for hybrid in analyses.hybrids:
        names = set(hybrid.modules)
        expect(
            len(names) in (1, 2) and len(names & set(modules)) == len(hybrid.modules), True, "known modules"
        )
        if hybrid.arm is None:
            continue
        tree = record_id(hybrid_tree(baseline, candidate, paths_of(modules, names)))
        expect(trees[hybrid.arm], tree, "a hybrid's tree")
        if hybrid.arm:
            tried = hybrid_check_of(state, campaign, tree, objects)
            expect(bool(tried and usual and works(tried, usual)), True, "a hybrid that worked on train")
