import json

import pytest

from support.imports import write_job, write_json, write_trial

VALUE = "plum/otter+lantern"


@pytest.mark.parametrize(
    "agent",
    [
        {"kwargs": {"api_key": VALUE}},
        {"kwargs": {"credentials": {"user": VALUE}}},
        {"kwargs": {"extra_headers": {"Authorization": f"Bearer {VALUE}"}}},
        {"kwargs": {"llm_kwargs": json.dumps({"apiKey": VALUE})}},
        {"env": {"PROXY_LOGIN": VALUE}},
        {"env": {"ACME_TOKEN": f"${{UNSET:-{VALUE}}}"}},
        {"env": {"LOGIN": "${ON_THE_HOST}"}},
        {"mcp_servers": [{"args": ["--access-token", VALUE]}]},
    ],
)
def test_a_credential_in_a_config_is_masked_in_every_file(tmp_path, imports, agent):
    job = write_job(tmp_path / "job", {"sort": [1]}, agent=agent)
    (job / "job.log").write_text(f"logging in with {VALUE}")
    (job / "sort__job0" / "trial.log").write_text(
        f"GET /?login={VALUE.replace('/', '%2F').replace('+', '%2B')}"
    )
    (imported,) = imports.take(job, ON_THE_HOST=VALUE).jobs.values()
    assert b"otter" not in imports.everything()
    assert imports.files(imported.files)["job.log"].startswith(b"logging in with [redacted:")
    assert json.loads(imports.files(imported.trials[0].files)["result.json"])["task_name"] == "sort"


def test_a_saved_command_line_is_searched(tmp_path, imports):
    job = write_job(tmp_path / "job", {"sort": [1]})
    write_json(job / "lock.json", {"invocation": ["harbor", "run", "--ak", f"api_key={VALUE}"]})
    assert imports.take(job).masked == [job / "lock.json"]
    assert b"otter" not in imports.everything()


def test_a_host_key_stays_out_when_a_later_import_does_not_know_it(tmp_path, imports):
    job = write_job(tmp_path / "job")
    (write_trial(job, "sort", 1) / "trial.log").write_text(f"the agent printed {VALUE}")
    imports.take(job, ACME_API_KEY=VALUE)
    write_trial(job, "grep", 1)
    assert imports.take(job).new_trials == 1
    assert b"otter" not in imports.everything()


@pytest.mark.parametrize(
    "template",
    [
        "sk-ant-{}",
        "first line\nsk-{}",
        "hf_{}",
        "ghp_{}",
        "AIza{}",
        "export ACME_API_KEY='{}'",
        '{{"api_key": "{}"}}',
        "Authorization: Bearer {}",
        "rsistore-ed25519-private-key {}",
        "https://ci:{}@git.example/repo",
        "-----BEGIN PRIVATE KEY-----\n{}\n-----END PRIVATE KEY-----",
    ],
)
def test_what_looks_like_a_key_is_masked_and_json_stays_json(tmp_path, imports, template):
    write_json(write_trial(tmp_path / "job", "sort", 1) / "log.json", [template.format("Zq7x" * 9)])
    (trial,) = imports.job(tmp_path / "job").trials
    assert b"Zq7xZq7x" not in imports.everything()
    assert "[redacted]" in json.loads(imports.files(trial.files)["log.json"])[0]


def test_ordinary_settings_and_text_are_left_alone(tmp_path, imports):
    agent = {
        "model_api_key_name": "ACME_API_KEY",
        "kwargs": {"tokenizer": "cl100k_base", "max_tokens": "100000000", "api_key": "****"},
        "env": {
            "MODEL": "acme/model-1",
            "USE_AUTH": "true",
            "TOKEN_BUDGET": "100000000",
            "WORKDIR": "/app/project",
        },
    }
    job = write_job(tmp_path / "job", {"sort": [1]}, agent=agent)
    (job / "job.log").write_text("task-0123456789-0123456789-0123 at http://localhost:8000/a@b, TOKEN=None")
    assert imports.take(job, SHELL_NAME="cl100k_base").masked == []


def test_masking_cannot_change_a_result(tmp_path, imports):
    job = write_job(tmp_path / "job", {"sort": [1]}, agent={"env": {"SECRET": "verifier_result"}})
    assert [trial.reward for trial in imports.job(job).trials] == [1_000_000]
