"""What a trial takes from the machine and not from the harness: the agent's program, and HOME."""

from collections.abc import Mapping
from contextlib import closing

from msgspec import UNSET, UnsetType

from rsistore.config.keys import Config, HarnessConfig
from rsistore.experiment.handle import Experiment
from rsistore.sandboxes.base import SandboxContext
from rsistore.sandboxes.registry import open_sandbox
from rsistore.trials.agent_version import agent_version
from rsistore.trials.functions.marks import MARK


def installed_agent(experiment: Experiment, config: Config, images: Mapping[str, str]) -> str | UnsetType:
    """What `harness.agent_version` prints where the trials run."""
    if not (run := config.harness.agent_version):
        return UNSET
    root, harness = experiment.root, config.harness.pinned()
    hidden = (root, *experiment.private_paths(config))
    context = SandboxContext(harness, experiment.environ, "plan", images, hidden, root)
    with closing(open_sandbox(context)) as sandbox:
        return agent_version(sandbox, run)


def home_warnings(harness: HarnessConfig) -> list[str]:
    is_shared = harness.sandbox.use == "process" and not harness.run.startswith(MARK)
    if harness.home or harness.deterministic or not is_shared:
        return []
    return [
        "trials share your HOME, so a reply that is cached there can make a useless edit look good;"
        ' set `harness.home` to "fresh", or to "user" if it needs yours'
    ]
