import importlib
import pkgutil
import subprocess
import sys
from decimal import Decimal

import msgspec
import pytest

import rsistore.gates
from rsistore.errors import BadInput, Damaged
from rsistore.gates.base import Gate, Policy, spec_of
from rsistore.gates.registry import gate_of, gates, policies, policy_named
from rsistore.queries.wording import reason_text
from rsistore.records.plans import JUDGE, GateSpec


def judge_of(name, **table):
    return gate_of(msgspec.convert(table, policy_named(name)).stages()[JUDGE].gate)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("paired", (0.05, 240, 0.1, 0.1)),
        ("explore", (0.2, 120, 0.1, 0.2)),
        ("thorough", (0.2, 360, 0.05, 0.1)),
        ("screened", (0.05, 240, 0.05, 0.1)),
        ("banked", (0.05, 240, 0.1, 0.1)),
    ],
)
def test_a_plan_pins_each_policys_settings(name, settings):
    gate = judge_of(name)
    assert (float(gate.alpha), gate.cap, float(gate.target), float(gate.beta)) == settings
    assert gate == policies()[name]().gate()


def test_keys_override_a_policys_defaults():
    gate = judge_of("explore", alpha=0.01, scope="campaign")
    assert (gate.alpha, gate.cap, gate.scope) == (Decimal("0.01"), 120, "campaign")


def test_the_order_and_spelling_of_must_pass_ids_do_not_change_the_plan():
    one, other = judge_of("paired", must_pass=[12, "b", "12"]), judge_of("paired", must_pass=["b", "12"])
    assert spec_of(one) == spec_of(other)


@pytest.mark.parametrize(("typed", "hint"), [("Explor", "mean 'explore'"), ("zzz", "paired, explore")])
def test_an_unknown_policy_gets_a_suggestion(typed, hint):
    with pytest.raises(BadInput, match=hint):
        policy_named(typed)


@pytest.mark.parametrize(
    ("name", "table", "named"),
    [
        ("paired", {"alpha": 5}, "alpha"),
        ("paired", {"cap": 0}, "cap"),
        ("paired", {"margin": 0.1}, "margin"),
        ("paired", {"scope": "all"}, "scope"),
        ("cheaper", {}, "limit"),
        ("cheaper", {"limit": 0}, "limit"),
        ("cheaper", {"cost": "size", "limit": 9}, "limit"),
        ("cheaper", {"cost": "size", "margin": 0}, "margin"),
    ],
)
def test_a_bad_key_is_named(name, table, named):
    with pytest.raises(msgspec.ValidationError, match=named):
        judge_of(name, **table)


@pytest.mark.parametrize("spec", [GateSpec("paired", 2, {}), GateSpec("paired", 1, {"margin": "-0.5"})])
def test_a_stored_gate_that_cannot_be_replayed_is_damage(spec):
    with pytest.raises(Damaged, match="paired"):
        gate_of(spec)


def test_the_registry_finds_every_named_gate_and_policy():
    for module in pkgutil.walk_packages(rsistore.gates.__path__, "rsistore.gates."):
        for one in vars(importlib.import_module(module.name)).values():
            if isinstance(one, type) and issubclass(one, Gate | Policy) and "name" in vars(one):
                assert one in (*gates().values(), *policies().values())


def test_no_two_gates_word_one_reason_differently():
    for gate in gates().values():
        assert {reason: reason_text(reason) for reason in gate.reasons} == gate.reasons


def test_everyday_commands_load_no_gate_that_compares():
    code = "import sys, rsis.commands.status, rsis.commands.commit, rsis.commands.log; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"rsistore.gates.paired", "rsistore.gates.presets", "rsistore.gates.betting"} & set(
        loaded.split()
    )
