import json

import pytest

from support.loops import outcomes, start_with, verdicts

PATCH = "--- a/knows\n+++ b/knows\n@@ -1 +1 @@\n-8\n+36\n"


def test_folders_and_patches_are_tried_in_the_order_of_their_numbers(project):
    edits = {
        "edits/README.md": "my ideas",
        "edits/2-more.patch": PATCH,
        "edits/3-stale.diff": PATCH,
        "edits/10/knows": "64\n",
        "edits/10/hypothesis.md": b"\xef\xbb\xbf# know it all\r\n",
    }
    start_with(project, 'kind = "edits"', files=edits)

    looped = project.json("loop")

    assert outcomes(looped) == [("keep", "better"), ("discard", "no_proposal"), ("keep", "better")]
    assert [one["hypothesis"] for one in looped["rounds"]] == ["2-more", "", "know it all"]
    assert "3-stale.diff does not apply" in looped["rounds"][1]["detail"]

    project.write({"edits/1-late/knows": "0\n"})
    assert verdicts(project.json("loop"))[3:] == ["discard"]


def test_a_stray_file_among_the_edits_is_named(project):
    start_with(project, 'kind = "edits"', files={"edits/better.txt": "64"})

    assert "better.txt is neither a folder nor a patch" in project.error("loop", code=2)["message"]


def test_examples_are_train_tasks_with_the_failed_ones_first(project):
    start_with(project, 'kind = "examples"\ncount = 5', files={"harness/examples.jsonl": '{"mine": 1}'})

    (one,) = project.json("loop", "--rounds", 1)["rounds"]

    mine, *added = map(
        json.loads, project.run("cat", f"{one['candidate']}:examples.jsonl").stdout.splitlines()
    )
    assert mine == {"mine": 1} and len(added) == 5
    assert all(row["input"] == f"{row['target']} apples" and int(row["target"]) >= 8 for row in added)


def test_edits_as_people_save_them_all_give_the_same_tree(project):
    edits = {
        "edits/01/knows": "36\n",
        "edits/01/hypothesis.md": "more\r\n\r\nwhy\r\n".encode("utf-16"),
        "edits/02/harness/knows": "36\n",
        "edits/03/knows": "36\n",
        "edits/03/Thumbs.db": "",
        "edits/03/knows~": "8\n",
        "edits/04.patch": PATCH.replace("\n", "\r\n"),
        "edits/05.patch": PATCH.replace("\n", "\r\n").encode("utf-16"),
        "edits/06.patch": PATCH.encode("utf-8-sig"),
        "edits/07.PATCH": PATCH.rstrip(),
        "edits/08.diff": PATCH.replace("/knows", "/harness/knows"),
        "edits/09.diff": PATCH.replace("/knows", "/experiment/harness/knows"),
        "edits/09.diff~": "",
    }
    start_with(project, 'kind = "edits"\ncheck = "false"', files=edits)

    rounds = project.json("loop")["rounds"]

    assert [one["reason"] for one in rounds] == ["check_failed"] * 9
    commits = [json.loads(project.run("cat", one["candidate"]).stdout) for one in rounds]
    assert len({commit["tree"] for commit in commits}) == 1
    assert commits[0]["message"] == "more\n\nwhy"


@pytest.mark.parametrize("path", ["knows/more", "notes"])
def test_a_file_in_the_place_of_a_folder_fails_only_its_round(project, path):
    start_with(project, 'kind = "edits"', files={"harness/notes/a.txt": "a", f"edits/1/{path}": "64\n"})

    (one,) = project.json("loop")["rounds"]

    assert one["reason"] == "no_proposal" and "1 does not apply" in one["detail"]


def test_an_edit_that_fails_beside_one_that_applies_is_named(project):
    edits = {"edits/1.patch": PATCH.replace("-8", "-9"), "edits/2/knows": "64\n"}
    start_with(project, 'kind = "edits"', more='[gate]\npolicy = "frontier"', files=edits)

    assert "1.patch does not apply" in project.run("loop").stderr
