"""What the fork server of support.warm imports, once."""

import asyncio
import gc
import os
import sys

import openai.resources  # noqa: F401

import rsis.commands.judge
import rsis.commands.plan
import rsis.main
import rsistore.gateway.server  # noqa: F401
from rsistore.gateway.library import load_litellm, warm_up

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
