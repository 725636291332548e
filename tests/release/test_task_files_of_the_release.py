"""Where a task file is now read otherwise, an open campaign carries on."""

import pytest

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("ending", ["csv", "tsv"])
def test_a_campaign_of_the_first_release_keeps_the_tasks_that_it_read(released, project, ending):
    rows = "".join(f"{n / 2}\t{n / 2}\n" for n in range(40))
    text = f"input\ttarget\n{rows}" + '"a\t1.0\nb"\t2.0\n' * (ending == "tsv")
    config = f'[harness]\nrun = "cat"\n[suites.s]\ntasks = "t.{ending}"\n'
    old = released(project).write({"rsis.toml": config, "harness/notes": "", f"t.{ending}": text})
    old.commit("baseline")
    old.run("start")
    assert project.json("run")["tasks"] and project.json("verify")["ok"]
    project.edit(f"t.{ending}", "4.5\t4.5", "4.5\t4.6").error("run", code=3)
