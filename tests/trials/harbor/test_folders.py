"""Reading task folders as people save them, and refusing those that a sandbox cannot honour."""

import pytest

from rsistore import limits
from rsistore.campaign.planning.planner import Planner
from rsistore.config.harbor import read_config
from rsistore.errors import BadInput
from rsistore.experiment.handle import Experiment
from rsistore.records.settings import HarnessSettings
from rsistore.sandboxes.registry import pin_images
from rsistore.tasks.harbor import read_task_folders
from support.containers import write_files
from support.harbor import write_task

INSTRUCTION = "<!-- a CANARY line -->\n# another canary\n\n# Café\n\nWrite `done`.\n"
TOML = (
    'version = "1.0"\nnovel = 1\n[metadata]\nkind = "files"\nhours = 0.5\n[environment]\ndocker_image = "i"\n'
)


@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")]
)
def test_tasks_are_found_at_any_depth_however_they_were_saved(tmp_path, encoding, newline):
    texts = {"instruction.md": INSTRUCTION, "task.toml": TOML}
    saved = {name: text.replace("\n", newline).encode(encoding) for name, text in texts.items()}
    for name in ("one", "group/two", ".trash/three"):
        write_task(tmp_path / name, files=saved)
    write_files(tmp_path, {"README.md": "", "docs/notes.md": ""})
    tasks = [(task.id, task.input, task.metadata) for task, _ in read_task_folders(tmp_path)]
    assert tasks == [(name, "# Café\n\nWrite `done`.\n", {"kind": "files"}) for name in ("group/two", "one")]
    assert [task.id for task, _ in read_task_folders(tmp_path / "one")] == ["one"]


def test_older_spellings_mean_the_same(tmp_path):
    old = read_config(write_task(tmp_path, environment='memory = "1.5g"\nallow_internet = false\ncpus = "2"'))
    assert (old.environment.memory_mb, old.environment.network_mode, old.environment.cpus) == (
        1536,
        "no-network",
        2,
    )


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"task.toml": "[agent"}, r"task.toml: Expected '\]'"),
        ({"task.toml": '[agent]\ntimeout_sec = "soon"'}, "`agent.timeout_sec`"),
        ({"task.toml": "[agent]\ntimeout_sec = nan"}, "`agent.timeout_sec`"),
        ({"task.toml": '[environment]\nmemory = "2G"\nmemory_mb = 1'}, "disagree"),
        ({"task.toml": '[[steps]]\nname = "../other"'}, r"steps\[0\].name"),
        ({"task.toml": ""}, "has no environment/Dockerfile"),
        ({"task.toml": None}, "has no task.toml"),
        ({"tests/test.sh": None}, "has no tests/test.sh"),
        ({"instruction.md": None}, "cannot read .*instruction.md"),
        ({"instruction.md": "# canary\n\n"}, "is empty"),
        ({"instruction.md": "x" * (limits.ROW_BYTES + 1)}, "larger than the limit"),
        ({"instruction.md": None, "task.toml": None}, "there is no Harbor task"),
    ],
)
def test_a_broken_task_is_named_and_never_skipped(tmp_path, files, message):
    folder = write_task(tmp_path / "task", files={name: text or "" for name, text in files.items()})
    for name in (name for name, text in files.items() if text is None):
        (folder / name).unlink()
    with pytest.raises(BadInput, match=message):
        read_task_folders(tmp_path)


@pytest.mark.parametrize(
    ("task", "need"),
    [
        ({"files": {"environment/docker-compose.yaml": ""}}, "Docker Compose"),
        ({"toml": '[[steps]]\nname = "one"'}, "several steps"),
        ({"toml": '[agent]\nnetwork_mode = "allowlist"'}, "allowed hosts"),
        ({"environment": "gpus = 1"}, "GPU"),
        ({"environment": 'os = "Windows"'}, "other than Linux"),
        ({"environment": 'mcp_servers = [{ name = "m" }]'}, "MCP"),
    ],
)
def test_what_only_harbor_can_run_is_refused_naming_its_runner(tmp_path, task, need):
    folders = [write_task(tmp_path / "task", **task)]
    with pytest.raises(BadInput, match=f'(?s){need}.*sandbox = "harbor"'):
        pin_images(HarnessSettings("sh", sandbox="docker"), tmp_path, folders)
    assert pin_images(HarnessSettings("sh", sandbox="harbor"), tmp_path, folders) == {}


@pytest.mark.parametrize(
    ("sandbox", "task", "message"),
    [
        ("process", {}, "runs in a container"),
        (
            "docker",
            {"toml": '[verifier]\nenv = { KEY = "${CLOUD_KEY}" }'},
            "(?s)host's CLOUD_KEY.*harness.env",
        ),
        ("harbor", {"environment": 'env = { KEY = "${CLOUD_KEY}" }'}, "host's CLOUD_KEY"),
        ("docker", {"files": {"tests/.env.expected": ""}}, ".env.expected would not reach"),
    ],
)
def test_a_task_that_would_not_run_as_written_is_refused(tmp_path, sandbox, task, message):
    with pytest.raises(BadInput, match=message):
        pin_images(HarnessSettings("sh", sandbox=sandbox), tmp_path, [write_task(tmp_path / "task", **task)])


@pytest.mark.parametrize(
    "line",
    ['verifier = "number"', 'verifier = { path = "g.sh", run = "sh g.sh" }', 'columns = { input = "q" }'],
)
def test_a_key_that_task_folders_would_ignore_is_refused(project, line):
    write_task(project.root / "tasks/one")
    toml = f'[harness]\nrun = "sh"\nsandbox = "harbor"\n[suites.shell]\ntasks = "tasks"\n{line}\n'
    error = project.write({"rsis.toml": toml, "g.sh": "echo 1\n"}).error("plan", code=2)
    assert f"`suites.shell.{line.split()[0]}` has no use with Harbor tasks" in error["message"]


def test_a_task_that_the_split_leaves_out_is_not_checked(project):
    for name in "abc":
        write_task(project.root / "tasks" / name, f"touch {name}")
    write_task(project.root / "tasks/unused", environment='env = { KEY = "${CLOUD_KEY}" }')
    toml = '[harness]\nrun = "sh"\nsandbox = "harbor"\n[suites.shell]\ntasks = "tasks"\n'
    project.write({"rsis.toml": toml + 'split = { train = ["a"], validation = ["b"], holdout = ["c"] }'})
    experiment = Experiment(project.root, project.home, project.env)
    assert len(Planner(experiment, experiment.config()).draft(None).plan.tasks()) == 3
