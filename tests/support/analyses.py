"""Experiments whose gain is planted where a test wants it. `self-judged` keeps each edit at no cost."""

import json

SPLITS = ("train", "holdout", "holdout")
TASKS = 60


def rows(word, splits=SPLITS):
    tasks = ({"id": f"t{n}", "input": f"{n} {word}", "target": str(n)} for n in range(TASKS))
    return "".join(
        json.dumps(task | {"split": splits[n % len(splits)]}) + "\n" for n, task in enumerate(tasks)
    )


def begun(project, limit, files, *, suites=None, policy="self-judged", deterministic=True, more=""):
    """The harness answers "N WORD" when N is below `limit`, a shell expression over what `files` set."""
    suites = suites or {"apples": SPLITS}
    toml = f'[harness]\nrun = ". ./run.sh"\ndeterministic = {json.dumps(deterministic)}\n'
    toml += "".join(f'[suites.{word}]\ntasks = "{word}.jsonl"\n' for word in suites)
    script = "read n word\n" + "".join(f". ./{name}\n" for name in files)
    script += f'if [ "$n" -lt $(({limit})) ]; then echo "$n"; else echo no; fi\n'
    project.write({f"{word}.jsonl": rows(word, splits) for word, splits in suites.items()})
    project.write({"rsis.toml": f'{toml}[gate]\npolicy = "{policy}"\n{more}\n'})
    project.commit("baseline", {"run.sh": script, **files})
    project.run("start")
    return project


def keep(project, files):
    commit = project.commit(f"edit {' and '.join(files)}", files)
    assert project.json("judge")["verdict"] == "keep"
    return commit


def measured(project, *options):
    """Freezes, opens the holdout and verifies."""
    frozen = project.json("freeze", *options)
    report = project.json("holdout", "--once")
    assert report["trials"] == frozen["trials"] and project.json("verify")["ok"]
    return report
