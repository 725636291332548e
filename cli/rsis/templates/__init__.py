"""The files that `rsis init` writes."""

from pathlib import Path

# A template is these folders, laid over each other.
TEMPLATES = {
    "classify": ("messages", "classify"),
    "prompt": ("messages", "prompt"),
    "agent": ("agent",),
    "conversation": ("conversation",),
    "terminal": ("terminal",),
}
# These are for a repository, whose own files are the harness. Each is one folder.
AGENT_TEMPLATES = {"claude-code": "CLAUDE.md", "codex": "AGENTS.md", "command": "AGENTS.md"}


def files_below(folder: Path) -> dict[str, bytes]:
    paths = (path for path in sorted(folder.rglob("*")) if path.is_file() and "__pycache__" not in path.parts)
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def template_files(name: str) -> dict[str, bytes]:
    layers = (files_below(Path(__file__).parent / layer) for layer in TEMPLATES.get(name, (name,)))
    return {path: content for layer in layers for path, content in layer.items()}


def skill_files() -> dict[str, bytes]:
    """The same skill in both of the folders where coding agents look for one."""
    skill = (Path(__file__).parent / "skill" / "SKILL.md").read_bytes()
    return {f"{folder}/skills/rsis/SKILL.md": skill for folder in (".agents", ".claude")}


def write_missing(files: dict[str, bytes], root: Path) -> list[str]:
    """Returns the paths that it wrote. A file that exists stays as it is."""
    missing = [name for name in files if not ((root / name).exists() or (root / name).is_symlink())]
    for name in missing:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(files[name])
    return missing
