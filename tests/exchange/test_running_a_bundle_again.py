"""`rsis init --from`: a reader, with another home and none of the author's files, repeats a claim."""

import shutil
import tomllib
from decimal import Decimal
from pathlib import Path

import msgspec
import pytest
import tomli_w

from rsistore.campaign.planning.planner import policy_of
from rsistore.config.loader import config_from
from rsistore.errors import Damaged
from rsistore.exchange.rerun.new_folder import NewFolder
from rsistore.exchange.rerun.settings import PlanSettings
from rsistore.exchange.rerun.task_files import SuiteFiles
from rsistore.gates.registry import policies
from rsistore.records.base import encode
from rsistore.records.plans import Plan, Suite, Task, TaskRef
from rsistore.records.settings import (
    SPLITS,
    Budget,
    HarnessSettings,
    HoldoutSettings,
    ModelSettings,
    SplitSettings,
    Terms,
)
from rsistore.records.snapshots import File, Tree, Workspace
from rsistore.store.index import Index
from rsistore.store.objects import PACK, Store, create_store
from support.cli import Project, WarmProject
from support.containers import ASK_MODEL, BASE_IMAGE, require
from support.environments import with_environment
from support.harbor import write_task
from support.model_server import ModelServer
from support.plugins import with_plugins
from support.repositories import SHELL, contents, read_rows, shell_history, write, write_rows
from support.sharing import experiment_of, person, signers

FORMAT_1 = Path(__file__).parents[2] / "fixtures" / "format-1"
SEEDED = 'read n; read skill <skill; [ $((RSIS_SEED % 100)) -lt "$skill" ] && echo "$n" || echo no\n'


def reopened(author, tmp_path, *options, kind=Project):
    """The author's folder is gone afterwards."""
    author.run("bundle", "-o", bundle := tmp_path / "campaign.bundle", *options)
    shutil.rmtree(author.root)
    reader = kind(tmp_path / "reader" / "again", tmp_path / "reader" / "home")
    return reader, reader.json("init", "--from", bundle)["source"]


def pinned(project):
    with experiment_of(project).reading() as history:
        return history.store.get(history.state.summary.campaign.plan, Plan)


def placed(plan):
    return {
        split: {(t.fingerprint, t.unit, t.files, t.workspace) for t in plan.tasks(split)} for split in SPLITS
    }


def missing(source):
    return {one["kind"]: one for one in source["missing"]}


@pytest.mark.slow
def test_a_finished_campaign_gives_the_same_verdict(project, tmp_path):
    rows = [{"q": f"{n}", "input": "unused", "target": n, "family": n // 2} for n in range(80)]
    write_rows(project.root / "rows.jsonl", rows)
    config = """seed = 7
        [harness]\npath = "src/bot"\nrun = ". ./act.sh"\ntimeout = 30
        [suites.".."]\ntasks = "rows.jsonl"\ncolumns = { input = "q", group = "family" }
        verifier = { path = "grade.sh", run = "sh grade.sh" }
        [gate]\nalpha = 0.1\ncap = 100\n[holdout]\nrepeats = 1\n[budget]\ntrials = 900"""
    grader = "grep -q output.:.no && echo 0 || echo 1"
    project.write(
        {"rsis.toml": config, "grade.sh": grader, "src/bot/act.sh": SEEDED, "src/bot/skill": "30\n"}
    )
    project.run("commit", "-m", "baseline")
    project.run("start")
    project.write({"src/bot/skill": "85\n"}).run("commit", "-m", "more skill")
    claimed, plan = project.json("judge"), pinned(project)
    project.run("freeze")
    project.run("holdout", "--once")

    reader, source = reopened(project, tmp_path)
    assert (source["missing"], source["trusted"]) == ([], False)
    assert (reader.root / "harness/skill").read_text() == "30\n" and not reader.json("status")["changed"]
    reader.run("start")
    again = pinned(reader)
    assert placed(again) == placed(plan) and again.stages == plan.stages
    assert again.suites[".."].grader == plan.suites[".."].grader
    repeated = reader.json("judge", source["candidate"])
    same = claimed.keys() & {"verdict", "reason", "trials", "interval", "suites", "lift"}
    assert claimed["verdict"] == "keep" and len(same) >= 5
    assert {key: repeated[key] for key in same} == {key: claimed[key] for key in same}
    reader.run("freeze")
    assert reader.json("holdout", "--once")["sealed"] is False
    reader.run("verify")


@pytest.mark.slow
def test_workspaces_and_their_tests_run_without_the_clone_and_the_holdout_stays_sealed(project, tmp_path):
    repo = shell_history(tmp_path / "repo", 10)
    project.run("mine", repo.folder, "--test", SHELL, "--by-date")
    write(project.root / "case", {"bin/say77.sh": "", "link": Path("bin"), "tests/test_old.sh": "exit 1"})
    write(project.root / "solved", {"tests/test_new.sh": '#!/bin/sh\n[ "$(sh bin/say77.sh)" = 77 ]'})
    row = {
        "input": "77",
        "files": "case",
        "solution": "solved",
        "test": "! ls tests/*old* && tests/test_new.sh",
    }
    write_rows(
        project.root / "tasks.jsonl", [*read_rows(project.root / "tasks.jsonl"), row | {"split": "train"}]
    )
    config = '[harness]\nrun = ". ./act.sh"\n[suites.own]\ntasks = "tasks.jsonl"\nverifier = "tests"\n'
    project.write({"rsis.toml": f"{config}[gate]\nalpha = 0.5"}).commit("baseline", {"act.sh": ":"})
    project.run("start")
    project.commit("solve", {"act.sh": 'read n rest; cd "$RSIS_WORKSPACE"; echo "echo $n" >bin/say$n.sh'})
    assert project.json("judge")["verdict"] == "keep"
    plan = pinned(project)

    reader, source = reopened(project, tmp_path)
    shutil.rmtree(repo.folder)
    assert list(missing(source)) == ["holdout"] and len(missing(source)["holdout"]["names"]) == 3
    reader.run("start")
    assert placed(pinned(reader)) == placed(plan) | {"holdout": set()}
    assert [trial["reward"] for trial in reader.json("run")["tasks"]] == [0] * 4
    assert [trial["reward"] for trial in reader.json("run", source["candidate"])["tasks"]] == [1] * 4
    assert reader.json("judge", source["candidate"])["verdict"] == "keep"
    reader.run("freeze")
    assert reader.error("holdout", "--once", code=3)["kind"] == "no_holdout"


@pytest.mark.slow
def test_harbor_tasks_keep_their_folders_and_splits(project, tmp_path):
    require("docker")
    for name in ("a", "deep/b", "deep/c"):
        write_task(project.root / "cases" / name)
    suite = '[suites.own]\ntasks = "cases"\n'
    suite += 'split = { train = ["a"], validation = ["deep/b"], holdout = ["deep/c"] }'
    project.write(
        {"rsis.toml": f'[harness]\nrun = "sh"\nsandbox = "docker"\nimage = "{BASE_IMAGE}"\n{suite}'}
    )
    project.commit("baseline", {"notes": ""})
    project.run("start")
    plan = pinned(project)
    reader, source = reopened(project, tmp_path)
    assert (
        plan.images["harness"] in str(source["missing"]) and not (reader.root / "tasks/own/deep/c").exists()
    )
    reader.run("start")
    assert placed(pinned(reader)) == placed(plan) | {"holdout": set()}
    assert reader.json("run")["suites"]["own"]["mean"] == 1


@pytest.mark.slow
def test_an_environment_runs_again_and_a_redacted_file_is_named(project, tmp_path):
    with_environment(project, actions="hint", tasks=6).write({"shop/notes": "a leaked value"})
    project.run("commit", "-m", "baseline")
    project.run("start")
    plan = pinned(project)
    project.env["LEAKED"] = "a leaked value"
    project.run("redact", "--value-of", "LEAKED", "-m", "a key")
    reader, source = reopened(project, tmp_path)
    assert missing(source)["files"]["message"] == "the environment of shop lacks notes (redacted)"
    reader.run("start")
    assert placed(pinned(reader)) == placed(plan) | {"holdout": set()}
    assert reader.json("run")["suites"]["shop"]["mean"] == 1


@pytest.mark.slow
def test_no_key_variable_or_path_of_the_reader_is_passed_on_unasked(tmp_path):
    author, private = WarmProject(tmp_path / "author", tmp_path / "home"), tmp_path / "private"
    with ModelServer("1") as server:
        harness = f'[harness]\nrun = "sh act.sh"\nenv = ["TOKEN"]\nmounts = ["{tmp_path}"]'
        harness += '\nagent_version = "echo 1.2"'
        model = f"[model]\n{server.toml(api_key_env='CLOUD_SECRET')}"
        more = f'[suites.own]\ntasks = "tasks.jsonl"\n[holdout]\nwitness = "{tmp_path}/witness"'
        author.write({"rsis.toml": f"{harness}\n{model}\n{more}"})
        rows = [
            {"input": f"{n}", "target": "1", "files": str(private), "split": s} for n, s in enumerate(SPLITS)
        ]
        write_rows(author.root / "tasks.jsonl", rows)
        author.env |= {"TOKEN": "author-token", "CLOUD_SECRET": "author-secret"}
        author.commit("baseline", {"act.sh": f'echo "[$TOKEN$RSIS_WORKSPACE]" >&2\n{ASK_MODEL}'})
        author.run("start")
        write(private, {"id_ed25519": "the reader's"})

        reader, source = reopened(author, tmp_path, kind=WarmProject)
        named = {name for one in source["missing"] for name in one["names"]}
        assert {"TOKEN", str(tmp_path), "witness", "1.2"} <= named
        reader.env |= dict.fromkeys(("TOKEN", "CLOUD_SECRET", "OPENAI_API_KEY"), "reader-secret-value")
        [variable] = missing(source)["key"]["names"]
        assert variable in reader.error("run", code=2)["message"] and not server.requests
        reader.env[variable] = "meant-for-it"
        [trial] = reader.json("run")["tasks"]
        assert (trial["reward"], trial["stderr"].strip()) == (1, "[]")
        assert [request.key for request in server.requests] == ["meant-for-it"]


@pytest.mark.slow
def test_a_missing_plugin_is_named_with_its_version_and_rows_need_no_reader(project, tmp_path):
    with_plugins(project).run("start")
    _, source = reopened(project, tmp_path)
    assert [one["names"] for one in source["missing"] if one["kind"] == "plugin"] == [
        ["rsis-extras==1.0"]
    ] * 2


@pytest.mark.slow
def test_bundles_of_format_1(tmp_path):
    for name in ("whole", "gates", "withheld"):
        reader = person(tmp_path / name)
        trusted = ("--signers", FORMAT_1 / "allowed_signers")
        source = reader.json("init", "--from", FORMAT_1 / f"{name}.bundle", *trusted)["source"]
        assert source["trusted"] and "gate" not in [
            name for one in source["missing"] for name in one["names"]
        ]
        if name == "withheld":
            assert "withheld" in missing(source)["tasks"]["message"]
            assert "no task file" in reader.error("start", code=2)["message"]
        else:
            reader.run("start")
            assert len(pinned(reader).tasks("validation")) == sum(
                s["validation"] for s in source["suites"].values()
            )


@pytest.mark.slow
def test_what_is_refused_leaves_nothing_and_a_reader_is_shown_the_way(finished, tmp_path):
    finished.run("bundle", "-o", bundle := tmp_path / "whole.bundle")
    reader = person(tmp_path / "reader").write({"mine": "kept"})
    data = bundle.read_bytes()
    (damaged := tmp_path / "damaged.bundle").write_bytes(data[:-9] + bytes([data[-9] ^ 1]) + data[-8:])
    assert "not an empty folder" in reader.error("init", "--from", bundle, code=2)["message"]
    reader.error("init", "new", "--from", damaged, code=5)
    reader.error("init", "new", "--from", bundle, "--signers", signers(tmp_path, reader), code=5)
    reader.error("init", "new", "--from", bundle, "--campaign", 2, code=2)
    assert contents(reader.root) == {"mine": b"kept"} and not (reader.root / "new").exists()

    assert "init DIR --from" in reader.error("-C", bundle, "judge", code=None)["hint"]
    assert "init DIR --from" in reader.run("verify", bundle, "--signers", signers(tmp_path, finished)).stdout
    reader.run("clone", bundle, "copy")
    assert "init DIR --from" in reader.error("-C", "copy", "judge", code=2)["hint"]
    said = reader.run("init", "new", "--from", "copy").stdout
    assert "someone else's code" in said and "`process` sandbox does not confine" in said


@pytest.fixture
def folder(tmp_path):
    create_store(tmp_path / "store")
    (tmp_path / "new").mkdir()
    store = Store(tmp_path / "store" / PACK, Index(), writable=True)
    yield NewFolder(tmp_path / "new", store)
    store.close()


def suite_of(folder, task, **more):
    ref = TaskRef("own/task", "v1-0", folder.source.put_bytes(encode(task)), **more)
    return SuiteFiles(folder, "../own", Suite("tests", None, SplitSettings(), (ref,), (), ()), SPLITS)


@pytest.mark.parametrize("name", ["../../out", "/tmp/out", "a/.git", ""])
def test_no_name_leads_out_of_the_folder(folder, tmp_path, name):
    tree = folder.source.put(Tree({"x": File(folder.source.put_bytes(b"x"), "file", 1)}))
    with pytest.raises(Damaged, match="unsafe name"):
        suite_of(folder, Task(name, "in"), files=tree).write()
    row = {"Repo": "/elsewhere", "commit": "main", "SOLUTION": "/elsewhere"}
    workspace = Workspace(folder.source.put(Tree({}, (tree,))), git=False)
    path = suite_of(folder, Task(name, "in", metadata=row), workspace=workspace).write()["tasks"]
    assert "elsewhere" not in (folder.root / path).read_text()
    assert (
        sorted(one.name for one in tmp_path.iterdir()) == ["new", "store"] and len(contents(folder.root)) == 2
    )


def test_a_small_bundle_cannot_fill_the_disk(folder):
    with pytest.raises(Damaged, match="times its size"):
        folder.write("large", Tree({f"{n}": File("0" * 64, "file", 2**30) for n in range(5)}))
    assert not contents(folder.root)


def test_a_task_with_a_redacted_file_is_left_out_and_named(folder):
    folder.source.put_tombstone("0" * 64, "redacted")
    part = folder.source.put(Tree({"keys.txt": File("0" * 64, "file", 1)}))
    suite = suite_of(
        folder, Task("task", "in"), workspace=Workspace(folder.source.put(Tree({}, (part,))), True)
    )
    [left_out] = folder.missing
    assert "keys.txt is redacted" in left_out.message and left_out.names == ["own/task"]
    assert suite.counts["train"] == 0


def tables_of(folder, harness=HarnessSettings("true"), stages=None, **more):  # noqa: B008
    stages = stages or policies()["kelly"]().stages()
    plan = Plan(0, harness, {}, stages, HoldoutSettings(), None, **more)
    tables = PlanSettings(plan, Terms(Budget(), "0"), folder, {}).tables({}, None)
    return tomllib.loads(tomli_w.dumps(tables))


@pytest.mark.parametrize("name", policies())
def test_every_policy_s_keys_are_found_again(folder, name):
    changed = {Decimal: lambda value: value / 2 + Decimal("0.01"), int: lambda value: value + 1}
    given = msgspec.structs.asdict(policies()[name](**{"limit": Decimal(900)} if name == "cheaper" else {}))
    policy = policies()[name](**{k: changed.get(type(v), lambda v: v)(v) for k, v in given.items()})
    tables = tables_of(folder, stages=policy.stages(), protocol=name) | {"suites": {"own": {"tasks": "x"}}}
    assert policy_of(config_from(tables)) == policy and not folder.missing


def test_a_provider_gets_only_its_own_key_and_a_function_or_dockerfile_is_missing(folder):
    harness = HarnessSettings("python function: the harness", sandbox="docker", dockerfile="~/Dockerfile")
    model = ModelSettings("groq/some", api_key_env="AWS_SECRET_ACCESS_KEY")
    roles = {"other": ModelSettings("huggingface/https://models.invalid/x")}
    tables = tables_of(
        folder, harness, protocol="kelly", model=model, models=roles, images={"harness": "sha256:1"}
    )
    assert tables["model"] == {"name": "groq/some"} and tables["harness"]["dockerfile"] == "image/Dockerfile"
    assert tables["models"]["other"]["api_key_env"].startswith("KEY_FOR_MODELS_INVALID_")
    assert [one.kind for one in folder.missing] == ["function", "image", "key", "key"]
    assert folder.missing[2].names == ["GROQ_API_KEY"]
