from support.cli import counting_files


def test_added_tasks_move_none_of_the_old_ones(project):
    project.write(counting_files(tasks=9))  # so few that some were moved to fill a split
    project.commit("baseline")
    assert project.json("start")["carried_over"] is None
    project.write({"tasks.jsonl": counting_files(tasks=60)["tasks.jsonl"]})

    carried = project.json("start", "--new")["carried_over"]

    assert carried == {"stayed": 9, "spent": 0, "moved": 0, "added": 51, "removed": 0}
