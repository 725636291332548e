"""A template's rsis.toml, set up for a published protocol. Its comments stay."""

import re

PROTOCOLS = ("noise-band", "three-repeat", "self-judged", "bounded", "frontier")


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
