from rsistore.gates.pareto import pareto, points_of, suite_winners
from rsistore.gates.presets.frontier import Frontier
from support.presets import Played, knows


def test_the_frontier_of_score_against_context_and_each_suites_winner():
    played = Played(Frontier(), suites=("a", "b"), validation=10)
    h0, best, lean, poor = knows(5, 100), knows(7, 300), knows(4, 50), knows(5, 200)

    def specialist(slot):
        return knows(10 * slot.task.startswith("b"), 400)(slot)

    played.ask("score", h0)
    reasons = [played.ask("judge", h0, best).reason]
    reasons += [played.ask("judge", best, other).reason for other in (lean, poor, specialist)]

    assert reasons == ["highest", "on_frontier", "dominated", "dominated"]
    points = points_of(played.decided)
    assert [point.arm.tree for point in pareto(points)] == [played.tree(one) for one in (lean, h0, best)]
    winners = {suite: point.arm.tree for suite, point in suite_winners(points).items()}
    assert winners == {"a": played.tree(best), "b": played.tree(specialist)}
