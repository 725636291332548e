"""commit, status, diff, cat, restore and attach."""

import json
import os
import subprocess

from support.cli import counting_files


def test_status_leads_from_the_first_commit_to_shipping(job, started, frozen, finished):
    steps = [each.json("status")["next"] for each in (job.write(counting_files()), started, frozen, finished)]
    assert steps == [
        'rsis commit -m "baseline"',
        "rsis judge",
        "rsis holdout --once",
        "rsis restore selected",
    ]
    finished.run("restore", "selected")
    assert "restore" not in finished.json("status")["next"]


def test_commands_find_the_experiment_from_below_or_with_c(started, job):
    assert job.error("status", code=2)["kind"] == "no_experiment"
    expected = started.json("status")
    job.env["RSIS_HOME"] = str(started.home)
    assert job.json("-C", started.root, "status") == expected
    assert job.json("status", "-C", started.root / "harness") == expected


def test_the_history_is_readable_without_rsis_toml(finished):
    (finished.root / "rsis.toml").unlink()
    assert finished.json("status")["phase"] == "finished"
    assert finished.run("cat", "selected:knows").stdout == "55\n"
    assert finished.json("verify")["ok"]


def test_a_harness_at_the_top_leaves_out_tasks_grader_keys_and_what_git_ignores(job):
    config = '[harness]\nrun = "x"\npath = "."\nexclude = ["*.tmp"]\n[suites.a]\ntasks = "tasks.csv"\n'
    config += 'verifier = { path = "grader", run = "x" }'
    left_out = ["tasks.csv", "grader/g", ".env.local", "__pycache__/a", "venv/pyvenv.cfg", "a.log", "a.tmp"]
    job.write(dict.fromkeys(left_out, "#") | {"rsis.toml": config, ".gitignore": "*.log", "lib/a.py": ""})
    git = ["git", "-C", job.root, "-c", "user.name=n", "-c", "user.email=n@example.org"]
    subprocess.run([*git, "init", "-q"], check=True)
    subprocess.run([*git, "commit", "-q", "--allow-empty", "-m", "start"], check=True)

    first = job.json("commit", "-m", "baseline")
    assert first["changed"] == [".gitignore", "lib/a.py"]
    assert job.json("commit", "-m", "again")["commit"] == first["commit"]
    revision = subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()
    assert json.loads(job.run("cat", "HEAD").stdout)["git_revision"] == revision


def test_a_rev_is_a_name_a_prefix_or_an_ancestor(finished):
    kept = finished.json("status")["selected"]
    for rev in ("H1", "last_kept", "frozen_candidate", "HEAD~2", "head^^", kept[:7]):
        assert finished.json("diff", "H0", rev)["after"] == kept
    for rev in ("H2", "HEAD~9", "nothing"):
        assert finished.error("diff", rev, code=2)["kind"] == "revision"


def test_a_diff_applies_with_git(started):
    started.write({"harness/new/file": "no newline", "harness/knows": "56\n"})
    started.run("restore", "H0", "--to", "old")
    patch = started.run("diff", "H0").stdout
    subprocess.run(["git", "apply"], input=patch, text=True, cwd=started.root / "old", check=True)
    subprocess.run(["diff", "-r", "old", "harness"], cwd=started.root, check=True)


def test_restore_saves_uncommitted_work_and_the_next_commit_descends_from_it(started):
    harness = started.root / "harness"
    started.write({"harness/tools/run": "unsaved", "harness/.env": "A=1"})
    (harness / "tools" / "run").chmod(0o755)
    (harness / "link").symlink_to("tools/run")
    restored = started.json("restore", "H0")
    assert sorted(os.listdir(harness)) == [".env", "answer.sh", "knows"]

    child = started.commit("from H0", {"knows": "7\n"})
    assert started.json("diff", f"{child}~1", child)["before"] == restored["commit"]
    started.run("restore", restored["saved"])
    assert (os.readlink(harness / "link"), (harness / "link").read_text()) == ("tools/run", "unsaved")
    assert os.access(harness / "tools" / "run", os.X_OK)
    assert started.refusal("restore", "H0", "--to", "harness", code=2)["kind"] == "file"
    assert started.json("verify")["ok"]


def test_restore_turns_a_file_into_a_folder_and_back(started):
    as_file = started.commit("a file", {"notes": "text"})
    (started.root / "harness" / "notes").unlink()
    as_folder = started.commit("a folder", {"notes/one": "text"})
    started.write({"harness/notes/__pycache__/left": ""})
    for commit in (as_file, as_folder):
        started.run("restore", commit)
        assert started.json("status")["changed"] == []


def test_restore_never_overwrites_an_ignored_file(started):
    old = started.commit("with a cache", {"cache": "old"})
    started.commit("ignore it", {".gitignore": "cache"})
    started.write({"harness/cache": "hours of work"})
    assert "cache is in the way" in started.refusal("restore", old, code=2)["message"]
    assert (started.root / "harness" / "cache").read_text() == "hours of work"


def test_attach_takes_evidence_but_no_tasks_or_keys(started):
    started.write({"logs/run.bin": b"\xff\x00", ".env": "A=1"})
    started.write({"copy.txt": (started.root / "tasks.jsonl").read_bytes()})
    started.run("attach", "logs", "H0")
    assert started.json("cat", "H0:logs/run.bin")["base64"] == "/wA="
    kinds = [started.refusal("attach", name, code=2)["kind"] for name in ("tasks.jsonl", "copy.txt", ".env")]
    assert kinds == ["task_file", "task_file", "secret"]


def test_bash_completes_commands_and_revs(finished):
    script = """eval "$(rsis completion bash)"
    COMP_WORDS=(rsis jud) COMP_CWORD=1; _rsis_completion rsis
    COMP_WORDS=(rsis restore sel) COMP_CWORD=2; _rsis_completion rsis
    echo "${COMPREPLY[@]}" """
    printed = subprocess.check_output(["bash", "-c", script], cwd=finished.root, env=finished.env, text=True)
    assert printed.split() == ["judge", "selected"]


def test_restore_saves_work_that_only_an_attachment_holds(started):
    (started.root / "harness" / "knows").unlink()
    started.run("attach", "harness/answer.sh")
    assert started.json("restore", "H0")["saved"]


def test_a_broken_line_in_gitignore_matches_nothing_as_in_git(job):
    job.set_up().write({"harness/.gitignore": "[a\n*.log", "harness/a": "", "harness/a.log": ""})
    assert job.json("commit", "-m", "broken")["changed"] == [".gitignore", "a"]
