import tomllib

import pytest

from rsistore.config.loader import config_from
from rsistore.config.unused import unused_settings
from support.cli import counting_files


@pytest.mark.parametrize(
    ("settings", "unused"),
    [
        ('image = "a"\ncpus = 1\nmemory_mb = 9\nprocesses = 9', "image cpus memory_mb processes"),
        ('sandbox = "harbor"\nmounts = ["a"]\nnetwork = "host"', "mounts network"),
        ('sandbox = "bwrap"\ndockerfile = "a"\nmemory_mb = 9\nmounts = ["a"]', "dockerfile"),
        ('sandbox = "docker"\nimage = "a"\ncpus = 1\nmemory_mb = 9\nprocesses = 9', ""),
        ('sandbox = "a-plugin"\nimage = "a"', ""),
        ('setup_inputs = ["a"]', "setup_inputs"),
        ('setup_inputs = ["a"]\nsetup = "make"', ""),
        ("deterministic = true\n[holdout]\nrepeats = 5", "repeats"),
        ("deterministic = true", ""),
        (
            '[proposer]\nrun = "a"\nenv = ["A"]\ncount = 2\npath = "a"\ntimeout = 9',
            "run env count path timeout",
        ),
        (
            '[proposer]\nevaluations = 2\nlearning = "online"\ncheck = "a"\ntimeout = 9',
            "evaluations learning",
        ),
        (
            '[proposer]\nkind = "edits"\nmodel = "a"\nprogram = "a"\ntrain_tasks = 9',
            "model program train_tasks",
        ),
        ('[proposer]\nkind = "command"\nrun = "a"\nunconfined = true\nmounts = ["a"]', "mounts"),
        ('[proposer]\nkind = "command"\nrun = "a"\nmounts = ["a"]\nnetwork = "host"\ntimeout = 9', ""),
    ],
)
def test_a_key_without_effect_is_named(settings, unused):
    config = config_from(tomllib.loads(f'[suites.a]\ntasks = "a.csv"\n[harness]\nrun = "a"\n{settings}'))
    assert {text.split("`")[1].partition(".")[2] for text in unused_settings(config)} == {*unused.split()}


def test_the_commands_that_read_the_settings_warn_once_and_go_on(project):
    project.write(counting_files(harness='image = "python"')).commit("baseline")
    compare = "compare harness harness --run true --tasks tasks.jsonl --set harness.image=python"
    for command in ("doctor", "start", "amend", compare, compare):
        ended = project.run(*command.split())
        assert (ended.stdout + ended.stderr).count("`harness.image` has no effect in the `process`") == 1
