import re
import tomllib

import pytest

from rsis.main import SECTIONS
from rsis.templates.protocols import PROTOCOLS
from rsistore.config.loader import config_from
from support.cli import counting_files
from support.model_server import ModelServer, Status


def statuses(checkup):
    return {check["name"]: check["status"] for check in checkup["checks"]}


def test_a_fresh_template_is_healthy_and_looking_writes_nothing(project):
    project.run("init")
    checkup = project.json("doctor")
    assert checkup["ok"] and set(statuses(checkup).values()) == {"ok"}
    assert {"signing key", "settings", "harness", "tasks", "sandbox"} <= statuses(checkup).keys()
    assert not project.home.exists() and not (project.root / ".rsis").exists()


def test_every_fault_is_listed_with_its_remedy(project):
    project.write(counting_files(tasks=9, harness='env = ["SEARCH_TOKEN"]', more="[budget]\nusd = 1"))
    project.edit("rsis.toml", ". ./answer.sh", "no-such-program answer.sh")
    checkup = project.json("doctor", code=2)
    trouble = {check["name"]: check for check in checkup["checks"] if check["status"] != "ok"}
    assert trouble.keys() == {"variables", "tasks", "sandbox", "budget"}
    assert all(check["hint"] for check in trouble.values())
    assert "`no-such-program` is not on PATH" in trouble["sandbox"]["message"]
    assert (checkup["ok"], trouble["tasks"]["status"]) == (False, "warning")


def test_a_changed_plan_and_a_readable_key_are_found(project):
    project.write(counting_files(tasks=90)).commit("baseline")
    project.run("start")
    project.edit("tasks.jsonl", "7 apples", "7 pears")
    (project.home / "signing_key").chmod(0o644)
    found = statuses(project.json("doctor", code=3))
    assert (found["signing key"], found["store"], found["tasks"]) == ("warning", "ok", "failed")


def test_outside_an_experiment_it_points_to_init(project):
    assert "rsis init" in project.run("doctor", code=2).stdout


@pytest.mark.slow
def test_a_missing_key_a_refused_key_and_a_good_one(project):
    with ModelServer() as server:
        project.write(counting_files(more="[model]\n" + server.toml(api_key_env="TEST_MODEL_KEY")))
        assert "TEST_MODEL_KEY is not set" in project.error("doctor", code=2)["message"]
        project.write({".env": "TEST_MODEL_KEY=a-key-for-this-test\n"})
        assert project.json("doctor", "--offline")["ok"] and not server.requests
        server.queue(Status(401, "a-key-for-this-test is wrong"))
        refused = project.run("doctor", code=4)
        assert "refused the key" in refused.stdout and "a-key-for" not in refused.stdout + refused.stderr
        assert statuses(project.json("doctor"))["model"] == "ok"
        assert [request.key for request in server.requests] == ["a-key-for-this-test"] * 2


def test_init_agent_writes_only_a_skill_whose_commands_and_settings_are_real(project):
    project.write({".claude/skills/rsis/SKILL.md": "mine"})
    done = project.json("init", "--agent")
    assert (done["created"], done["kept"]) == (
        [".agents/skills/rsis/SKILL.md"],
        [".claude/skills/rsis/SKILL.md"],
    )
    skill = (project.root / done["created"][0]).read_text()
    assert set(re.findall(r"`rsis (\w+)", skill)) <= {name for names in SECTIONS.values() for name in names}
    assert (
        config_from(tomllib.loads(re.search(r"```toml\n(.*?)```", skill, re.DOTALL)[1])).harness.path == "."
    )


def test_a_protocol_is_written_into_new_settings_and_never_into_the_users_own(project):
    first, other = list(PROTOCOLS)[:2]
    project.run("init", "--protocol", first)
    assert f'policy = "{other}"' in project.run("init", "--protocol", other).stderr
    assert tomllib.loads((project.root / "rsis.toml").read_text())["gate"]["policy"] == first
