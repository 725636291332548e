import pytest

from support.loops import outcomes, start_with


@pytest.mark.slow
def test_edits_to_one_file_yield_the_better_and_h0_is_rerun_when_none_is_eligible(project):
    answer = 'read n word; read knows <knows.txt; [ "$n" -lt "$knows" ] && echo $n || echo no\n'
    files = {"harness/answer.sh": answer, "harness/knows.txt": "8\n", "edits/4/new.txt": "x"}
    files |= {f"edits/{n}/knows.txt": f"{value}\n" for n, value in enumerate((20, 40, 10), 1)}
    start_with(project, 'kind = "edits"', more='[gate]\npolicy = "bounded"\ncost = "size"', files=files)

    assert outcomes(project.json("loop")) == [("keep", "confirmed")]
    assert project.run("cat", "last_kept:knows.txt").stdout == "40\n"

    second = project.json("loop", "--rounds", 2)["rounds"][1]
    assert (second["reason"], second["ran"]) == ("worse", 32 + 32 + 32)
    assert project.json("verify")["ok"]
