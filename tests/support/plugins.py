"""The package of plugins that docs/reference/plugins.md shows, installed without the wait for a build."""

import os
import tomllib

from support.docs import blocks_of

PAGE_FILES = {
    block.mark.removeprefix("file="): block.text
    for block in blocks_of("docs/reference/plugins.md")
    if block.mark.startswith("file=")
}
SOURCE = PAGE_FILES["extras/rsis_extras.py"]


def install_extras(project, *, version="1.0", source=SOURCE):
    """Returns the folder that holds it, which the project's commands have on their path."""
    folder, groups = project.root.parent / "packages", tomllib.loads(PAGE_FILES["extras/pyproject.toml"])
    (about := folder / "rsis_extras-1.dist-info").mkdir(parents=True, exist_ok=True)
    (folder / "rsis_extras.py").write_text(source)
    (about / "METADATA").write_text(f"Metadata-Version: 2.1\nName: rsis-extras\nVersion: {version}\n")
    (about / "entry_points.txt").write_text(
        "".join(
            f"[{group}]\n{name} = {target}\n"
            for group, names in groups["project"]["entry-points"].items()
            for name, target in names.items()
        )
    )
    project.env["PYTHONPATH"] = os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))
    project.env["PYTHONDONTWRITEBYTECODE"] = "1"  # a test may change the source within a second
    return folder


def with_plugins(project):
    """The page's experiment, committed."""
    install_extras(project)
    tasks = "".join(f"question {number} => red green blue\n" for number in range(60))
    project.write({"rsis.toml": PAGE_FILES["rsis.toml"], "tasks.qa": tasks})
    project.commit("baseline", {"words.txt": "blue\n"})
    return project
