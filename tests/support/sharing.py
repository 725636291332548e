"""People who share an experiment, and the library's view of one."""

import shutil

from rsistore.experiment.handle import Experiment
from rsistore.ledger.keys import own_signer
from support.cli import Project, counting_files


def person(folder, variables=()):
    """Someone with an empty home, who has none of the host's credentials, proxies or ssh-agent."""
    project = Project(folder / "experiment", folder / "home")
    theirs = ("AWS_", "SSH_", "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY")
    project.env = {name: value for name, value in project.env.items() if not name.upper().startswith(theirs)}
    project.env.update(variables)
    return project


def begun(project, *, holdout="", tasks=60):
    project.write(counting_files(tasks=tasks, knows=5, more=f"[holdout]\nrepeats = 1\n{holdout}"))
    project.run("commit", "-m", "baseline")
    project.run("start")
    return project


def twin(project, folder):
    """A copy of the experiment and its home, which a test may change."""
    shutil.copytree(project.root, folder / "experiment")
    shutil.copytree(project.home, folder / "home")
    return person(folder)


def teammate(of, folder, remote):
    """Has the checkout that Git would give, and clones the store into it."""
    mate = person(folder, {name: value for name, value in of.env.items() if name.startswith("AWS_")})
    mate.write({name: (of.root / name).read_text() for name in ("rsis.toml", "tasks.jsonl")})
    mate.run("clone", remote, ".")
    return mate


def experiment_of(project):
    return Experiment(project.root, project.home, project.env)


def key_of(project):
    return own_signer(project.home).public_key


def signers(folder, *projects):
    path = folder / "allowed_signers"
    path.write_text("".join(f"someone {key_of(project)}\n" for project in projects))
    return path


def summary(project):
    with experiment_of(project).reading() as history:
        return history.state.summary


def raced(projects, *arguments):
    """The exit codes of one command, started by all at once."""
    running = [project.spawn(*arguments) for project in projects]
    errors = [process.communicate(timeout=300)[1] for process in running]
    assert not any("Traceback" in error for error in errors), errors
    return [process.returncode for process in running]
