import re

from hypothesis import given, settings
from hypothesis import strategies as st

from rsistore.reports.html.lineage import places


def drawn(project, *arguments):
    """Each line's rails and verdict."""
    lines = project.run("log", "--graph", *arguments).stdout.splitlines()
    return [re.sub(r"[0-9a-f]{7} \S+ \S+ ([A-Z]*).*", r"\1", line).rstrip() for line in lines]


def test_the_kept_line_runs_straight_and_the_rest_branch_off(finished):
    assert drawn(finished) == ["○   DISCARD", "●   KEEP", "├─○ DISCARD", "●"]
    assert drawn(finished, "-n", 2) == ["○ DISCARD", "● KEEP", "┊"]


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.integers(0, 1000), max_size=30), st.integers(0, 30))
def test_following_the_rails_down_leads_to_the_parent(choices, trunk):
    parents = {"0": None} | {str(n): str(choice % n) for n, choice in enumerate(choices, 1)}
    rows = list(places(dict(reversed(parents.items())), str(trunk)))
    assert sorted(row.commit for row in rows) == sorted(parents)
    for position, row in enumerate(rows):
        reached = (below.commit for below in rows[position + 1 :] if below.lane <= row.lane - row.forks)
        assert next(reached, None) == parents[row.commit]
        assert row.commit != str(trunk) or row.lane == 0
