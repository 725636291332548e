"""Writes the two logs in this folder with inspect-ai 0.3.298, which is no dependency: `python write.py`."""

import shutil
import tempfile
from pathlib import Path

import inspect_ai
from inspect_ai.dataset import Sample
from inspect_ai.log import read_eval_log, write_eval_log
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from inspect_ai.scorer import includes, match
from inspect_ai.solver import solver


@solver
def with_outage():
    async def solve(state, generate):
        if state.sample_id == "broken":
            raise RuntimeError("the tool is down")
        return await generate(state)

    return solve


def write(name, said):
    def reply(*_):
        output = ModelOutput.from_content("mockllm/model", said)
        output.usage = ModelUsage(input_tokens=5, input_tokens_cache_read=3, output_tokens=2, total_tokens=10)
        return output

    samples = [Sample("Sky?", target="blue", id=1), Sample("Grass?", target="green", id=2)]
    samples.append(Sample("Snow?", target="white", id="broken"))
    scorers = [includes(), match()]
    task = inspect_ai.Task(samples, solver=with_outage(), scorer=scorers, epochs=2, fail_on_error=False)
    with tempfile.TemporaryDirectory() as folder:
        model = get_model("mockllm/model", custom_outputs=reply)
        (log,) = inspect_ai.eval(task, model=model, log_dir=folder, display="none")
        log = read_eval_log(log.location)
        for sample in log.samples:  # these are long, and hold the paths of the machine
            sample.events = []
            if sample.error:
                sample.error.traceback = sample.error.traceback_ansi = ""
        log.eval.revision = log.eval.task_file = None
        write_eval_log(log, Path(folder, name))
        shutil.copy(Path(folder, name), Path(__file__).parent)


write("baseline.eval", "blue")
write("candidate.json", "blue or green")
