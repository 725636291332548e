"""A template, set up for a published protocol. The comments in its rsis.toml stay."""

import re

PROTOCOLS = ("noise-band", "three-repeat", "self-judged", "bounded", "frontier")

_TWO_EDITS = {
    "1-general": (
        "name each team's trade",
        "access lock",
        "light power",
        "lawn tree",
        "boiler cold",
        "water leak",
        "smoke gas",
    ),
    "2-domain": ("name the things in a flat", "intercom", "cooker", "bins", "thermostat", "toilet", "alarm"),
}


def protocol_files(files: dict[str, bytes], protocol: str) -> dict[str, bytes]:
    has_prompt = "harness/prompt.md" in files
    toml = with_protocol(
        files["rsis.toml"].decode(), protocol, "prompt.md" if has_prompt else "examples.jsonl"
    )
    if protocol == "bounded" and not has_prompt:  # it allows no edit of examples.jsonl
        toml = _with_key(toml, "proposer", "kind", '"edits"                 # tries the folders in edits/')
        files = files | _keyword_edits(files["harness/keywords.txt"].decode().splitlines())
    return files | {"rsis.toml": toml.encode()}


def _keyword_edits(teams: list[str]) -> dict[str, bytes]:
    files = {}
    for name, (hypothesis, *words) in _TWO_EDITS.items():
        lines = (f"{team} {more}\n" for team, more in zip(teams, words, strict=True))
        files[f"edits/{name}/keywords.txt"] = "".join(lines).encode()
        files[f"edits/{name}/hypothesis.md"] = f"{hypothesis}\n".encode()
    return files


def with_protocol(toml: str, protocol: str, prompt_file: str) -> str:
    toml = _with_key(toml, "gate", "policy", f'"{protocol}"')
    has_model = "\n[model]" in toml
    if protocol == "noise-band":
        toml = _with_key(toml, "harness", "editable", f'["{prompt_file}"]')
        toml = _with_key(toml, "model", "prompt_file", f'"{prompt_file}"') if has_model else toml
    if protocol == "bounded" and not has_model:
        toml = _with_key(toml, "gate", "cost", '"size"                  # with a model, "tokens"')
    return toml


def _with_key(toml: str, table: str, key: str, value: str) -> str:
    found = re.search(rf"^\[{table}\].*\n(?:.+\n)*", toml, re.MULTILINE)
    if not found:
        return f"{toml}\n[{table}]\n{key} = {value}\n"
    others = re.sub(rf"^{key} = .*\n", "", found[0], flags=re.MULTILINE)
    return f"{toml[: found.start()]}{others}{key} = {value}\n{toml[found.end() :]}"
