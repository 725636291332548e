"""`with_atheris.py PARSER FOLDER SECONDS`. FOLDER keeps the inputs for the next run, and any that fail."""

import sys
import tempfile
from functools import partial
from pathlib import Path

import atheris

sys.path.insert(0, str(Path(__file__).parents[1]))

with atheris.instrument_imports(include=["rsistore"]):
    from support import fuzzing

parser, folder, seconds = sys.argv[1], Path(sys.argv[2]), sys.argv[3]
inputs = folder / parser
inputs.mkdir(parents=True, exist_ok=True)
with tempfile.TemporaryDirectory() as scratch:
    for number, seed in enumerate(fuzzing.make_seeds(Path(scratch))[parser]):
        (inputs / f"seed-{number}").write_bytes(seed)
check = partial(fuzzing.bundle, home=folder / "home") if parser == "bundle" else getattr(fuzzing, parser)
options = [
    f"-max_total_time={seconds}",
    "-timeout=120",
    f"-artifact_prefix={inputs}-",
    "-print_final_stats=1",
]
atheris.Setup([sys.argv[0], str(inputs), *options], check)
atheris.Fuzz()
