"""What the fork server of support.warm imports, once."""

import asyncio
import gc
import os
import sys
from importlib import import_module

import rsis.main
from rsistore.gateway.library import load_litellm, warm_up

for name in ("openai.resources", "scipy.special", "rsistore.gates.forecast", "rsistore.gateway.server"):
    import_module(name)
for name in rsis.main.rsis.list_commands(None):
    rsis.main.rsis.get_command(None, name)
asyncio.run(warm_up())
gc.freeze()


def run_rsis(arguments, root, env, stdout, stderr):
    os.chdir(root)
    os.environ.clear()
    os.environ.update(env)
    load_litellm.cache_clear()  # it sets variables
    for number, path in enumerate((stdout, stderr), 1):
        with open(path, "w") as file:
            os.dup2(file.fileno(), number)
    sys.argv = ["rsis", *arguments]
    rsis.main.main()
