"""A program written against a release keeps working."""

from importlib import import_module
from pathlib import Path


def test_all_that_was_promised_is_still_offered(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "schemas")
    interface = import_module("interface")
    promised, offered = interface.promised(), interface.offered()

    assert sorted(promised - offered) == [], "this breaks programs; keep the old spelling working"
    assert sorted(offered - promised) == [], "if these are to be promised for good, run `make schemas`"
