import json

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
