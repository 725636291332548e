import rsistore
from support.functions import POOR, QUICK, TASKS, count


def by_length(output, task):
    return {"reward": 0.5, "feedback": "half", "metrics": {"characters": len(output)}}


def test_a_new_function_grades_the_stored_outputs_and_gives_metrics(here):
    arguments = {"run": count, "tasks": TASKS, "settings": QUICK}
    first = rsistore.Experiment("study", POOR, **arguments).run()
    experiment = rsistore.Experiment("study", POOR, verifier=by_length, **arguments)
    assert experiment.regrade().suites["main"].changed == first.ran > 0
    again = experiment.run()
    assert again.ran == 0
    assert [row.metrics for row in again.tasks] == [{"characters": len(row.output)} for row in first.tasks]
