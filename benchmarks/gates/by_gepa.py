"""The real GEPA, on a simulated campaign."""

from typing import Any

import gepa
from strategies import Campaign, Strategy

from rsistore.records.trials import Slot


class GepaAdapter:
    """GEPA's view of a campaign. Its reflection is replaced by the proposals that the others get."""

    def __init__(self, campaign: Campaign) -> None:
        self._campaign = campaign
        self.harnesses = {campaign.kept.tree: campaign.kept}
        self.too_late: set[str] = set()

    def evaluate(self, batch: list[str], candidate: dict[str, str], capture_traces: bool = False) -> Any:
        harness, simulation = self.harnesses[candidate["tree"]], self._campaign.simulation
        scores = [float(simulation.trial(harness, Slot(0, 0, task)).reward > 0) for task in batch]
        if self._campaign.left < 0 and len(batch) == len(self._campaign.tasks):
            self.too_late.add(harness.tree)
        return gepa.EvaluationBatch(scores, scores, scores if capture_traces else None)

    def make_reflective_dataset(self, candidate: Any, batch: Any, components: list[str]) -> Any:
        return {"tree": [{"scores": batch.scores}]}

    def propose_new_texts(self, candidate: dict[str, str], dataset: Any, components: Any) -> dict[str, str]:
        child = self._campaign.propose(self.harnesses[candidate["tree"]])
        self.harnesses[child.tree] = child
        return {"tree": child.tree}

    def log(self, message: str) -> None:
        pass


def by_gepa(**options: Any) -> Strategy:
    """Its minibatches come from the tasks that it is scored on. A keep is a change of its best candidate."""

    def run(campaign: Campaign) -> None:
        adapter, tasks = GepaAdapter(campaign), [task.name for task in campaign.tasks]
        result = gepa.optimize(
            {"tree": campaign.kept.tree},
            tasks,
            adapter=adapter,
            logger=adapter,
            stop_callbacks=lambda _: not campaign.goes_on,
            track_best_outputs=False,
            seed=int(campaign.rng.integers(2**31)),
            **options,
        )
        best = result.val_aggregate_scores[0]
        for candidate, score in zip(result.candidates, result.val_aggregate_scores, strict=True):
            if score > best and candidate["tree"] not in adapter.too_late:
                best = score
                campaign.keep(adapter.harnesses[candidate["tree"]])

    return run
