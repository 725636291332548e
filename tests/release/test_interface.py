"""A program written against a release keeps working."""

from importlib import import_module
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_all_that_was_promised_is_still_offered(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "schemas")
    interface = import_module("interface")
    promised, offered = interface.promised(), interface.offered()

    assert sorted(promised - offered) == [], "this breaks programs; keep the old spelling working"
    assert sorted(offered - promised) == [], "if these are to be promised for good, run `make schemas`"


def test_no_promise_of_the_first_release_was_struck_out(release):
    then, now = (set((root / "schemas/interface.txt").read_text().splitlines()) for root in (release, ROOT))
    assert then and sorted(then - now) == []
