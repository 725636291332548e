from decimal import Decimal

import pytest

from rsistore.config.keys import Config
from rsistore.config.loader import config_from, convert_table, find_root, load_config
from rsistore.config.tables import as_written
from rsistore.errors import BadInput
from rsistore.gates.paired import Paired
from rsistore.limits import CONFIG_BYTES
from rsistore.records.base import encode
from support.cli import counting_files

CLEAN = """\
seed = 3

[harness]
run = "python3 Agent.py"
timeout = 60
sandbox = "process"
env = ["KEY"]
env_file = "keys"
deterministic = true

[suites."Café"]
tasks = "tasks.jsonl"
verifier = "contains"
split = { train = 0.5, validation = 0.5, holdout = ["1", "2"] }

[gate]
alpha = 0.1
"""


@pytest.fixture
def load(tmp_path):
    def load(content):
        (tmp_path / "rsis.toml").write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_config(tmp_path)

    return load


def edited(old, new):
    assert CLEAN.count(old) == 1
    return CLEAN.replace(old, new)


def test_a_clean_file_keeps_the_case_of_names_and_free_text(load):
    config = load(CLEAN)
    assert (config.seed, config.harness.run, config.harness.env) == (3, "python3 Agent.py", ("KEY",))
    assert config.suites["Café"].split.holdout == ("1", "2")
    assert config.gate == {"alpha": Decimal("0.1")}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
def test_a_file_saved_on_another_system_is_the_same(load, encoding):
    for newline in ("\r\n", "\r"):
        assert load(CLEAN.replace("\n", newline).encode(encoding)) == load(CLEAN)


@pytest.mark.parametrize(
    ("clean", "typed"),
    [
        ("[harness]", "[Harness]"),
        ("run =", "RUN ="),
        ("env_file", "env-file"),
        ("alpha = 0.1", "Alpha = 0.10"),
        ('"process"', '"Process"'),
        ('"contains"', '" CONTAINS"'),
        ("60", "60.0"),
        ("60", "6e1"),
        ("60", '"60.00"'),
        ("seed = 3", 'seed = "3"'),
        ("seed = 3", "seed = 3.0"),
        ("true", '"True"'),
        ('["KEY"]', '"KEY"'),
        ('["1", "2"]', "[1, 2.0]"),
        ("train = 0.5", 'train = "50%"'),
        ("train = 0.5", 'train = "0.50"'),
    ],
)
def test_another_spelling_gives_the_same_bytes_to_hash(load, clean, typed):
    assert encode(load(edited(clean, typed))) == encode(load(CLEAN))


@pytest.mark.parametrize(
    ("clean", "typed", "message", "hint"),
    [
        ("timeout", "timout", "unknown key `harness.timout`", "did you mean `harness.timeout`?"),
        ("[suites.", "[suite.", "unknown key `suite`", "did you mean `suites`?"),
        ("holdout =", "holdot =", "`suites.Café.split.holdot`", "`suites.Café.split.holdout`"),
        ("timeout", "usd", "unknown key `harness.usd`", "`usd` belongs in [budget]"),
        ("timeout", "seed", "unknown key `harness.seed`", "at the top"),
        ("timeout", "verifer", "`harness.verifer`", "`verifier` belongs in [suites.NAME]"),
        ("timeout", "zzz", "`harness.zzz`", "the keys here are run, path"),
        ("60", '"a minute"', '`harness.timeout` must be a number, not "a minute"', ""),
        ("60", "nan", "`harness.timeout` must be a number, not nan", ""),
        ('"contains"', '{ use = "answer", tolerance = inf }', "verifier.tolerance` must be finite", ""),
        ('"contains"', '{ use = "rouge", cuts = { a = [1, nan] } }', "verifier.cuts` must be finite", ""),
        ("60", "true", "`harness.timeout` must be a number, not true", ""),
        ("60", "-1", "in `harness`, `timeout` must be above 0", ""),
        ("seed = 3", "seed = 1.5", "`seed` must be a whole number from 0", ""),
        ("seed = 3", "seed = -1", "`seed` must be a whole number from 0", ""),
        ("true", '"maybe"', "`harness.deterministic` must be true or false", ""),
        ('"KEY"', '"KEY=1"', '"KEY=1" is not a valid name in `harness.env`', ""),
        ("Café", "a/b", '"a/b" is not a valid name in `suites`', ""),
        ('"python3 Agent.py"', '" "', "`harness.run` is empty", ""),
        ('"python3 Agent.py"', r'"a\u0000"', "`harness.run` holds a character", ""),
        ('"python3 Agent.py"', '["a", "b"]', "`harness.run` must be text in quotes, not a list", ""),
        ('run = "python3 Agent.py"', "", "`harness.run` is missing", "to [harness]"),
        ('[suites."Café"]', "[suites]", "`suites.tasks` must be in a table", "[suites.main]"),
        ("train = 0.5", "train = 0.9", "in `suites.Café.split`, the shares must add up to 1", ""),
        ("timeout = 60", "timeout = 60\nTimeout = 9", "`harness.timeout` is given twice", ""),
        ("timeout = 60", "timeout = 60\ntimeout = 9", "line 6: this key or table is given twice", ""),
        ('"process"', "“process”", "line 6", "curly quotes"),
        ('"process"', "process", "line 6", "put text in quotes"),
        ('"Café"', "Café", "line 11", "spaces or accents in quotes"),
        ("true", "True", "line 9", "lower case"),
        ("timeout =", "timeout\xa0=", "line 5", "non-breaking"),
        ('"keys"', r'"C:\Users\keys"', "line 8", "backslash"),
        ("0.1", "0,1", "line 17", "decimal point"),
        ("0.1", "[", "line 17", "close every quote and bracket"),
        pytest.param("0.1", "[" * 5000, "too deep", "", id="deep"),
    ],
)
def test_a_mistake_is_named(load, clean, typed, message, hint):
    with pytest.raises(BadInput) as caught:
        load(edited(clean, typed))
    assert caught.value.message.startswith("rsis.toml")
    assert message in caught.value.message
    assert hint in caught.value.hint


def test_a_file_that_is_not_unicode_names_its_line(load):
    with pytest.raises(BadInput, match="line 11: the file is not UTF-8"):
        load(CLEAN.encode("cp1252"))


def test_a_file_past_the_limit_is_refused(load):
    with pytest.raises(BadInput, match="larger than the limit of 4 MiB"):
        load(CLEAN + "#" * CONFIG_BYTES)


def test_a_missing_table_names_the_key_to_type():
    with pytest.raises(BadInput, match=r"my settings: `suites\.NAME\.tasks` is missing"):
        config_from({"harness": {"run": "x"}}, "my settings")


def test_a_pair_of_numbers_is_read_and_its_length_checked():
    def with_range(ends):
        suite = {"tasks": "t", "verifier": {"Path": "g", "run": "r"}, "range": ends}
        return config_from({"harness": {"run": "x"}, "suites": {"a": suite}})

    assert encode(with_range([-1.0, "10"]).suites["a"].range) == b'["-1","10"]'
    with pytest.raises(BadInput, match="must be a list of 2, not a list of 3"):
        with_range([0, 1, 2])


def test_a_gate_s_table_is_read_by_the_same_rules():
    assert convert_table({"Alpha": "1%", "cap": 50.0}, Paired, "gate") == Paired(Decimal("0.01"), 50)
    with pytest.raises(BadInput, match=r"did you mean `gate\.alpha`"):
        convert_table({"alpah": 0.1}, Paired, "gate")


def test_no_value_under_any_key_gives_a_traceback():
    suite = {"tasks": "t", "verifier": {"model": {"name": "m"}, "rubric": "r"}}
    model = {"name": "m", "usd_per_million": {"input": 1, "output": 2}}
    full = config_from({"harness": {"run": "x"}, "suites": {"a": suite}, "model": model, "proposer": {}})
    data = as_written(full)
    assert config_from(data) == full

    def tables(table):
        yield table
        for value in table.values():
            if isinstance(value, dict):
                yield from tables(value)

    refused = 0
    for table in list(tables(data)):
        for key, good in list(table.items()):
            for table[key] in ("", -1, 1e300, 1e99, True, [], [[1]], {"x": 1}):
                try:
                    assert isinstance(config_from(data), Config)
                except BadInput as error:
                    assert "$." not in error.message  # msgspec's wording
                    refused += 1
            table[key] = good
    assert refused > 250


def test_the_nearest_experiment_above_is_found(tmp_path):
    (deep := tmp_path / "a/b/c").mkdir(parents=True)
    with pytest.raises(BadInput, match="rsis init"):
        find_root(deep)
    (tmp_path / "rsis.toml").touch()
    (tmp_path / "a/rsis.toml").touch()
    assert find_root(deep) == find_root(tmp_path / "a") == (tmp_path / "a").resolve()


@pytest.mark.parametrize("key", ["editable", "exclude", "setup_inputs"])
@pytest.mark.parametrize("pattern", ["!", "[z-a]", "prompts\\"])
def test_a_broken_pattern_is_refused_before_it_is_pinned(key, pattern):
    suites = {"a": {"tasks": "tasks.jsonl"}}
    config_from({"harness": {"run": "x", key: ["*.py", "![a-z].md"]}, "suites": suites})
    with pytest.raises(BadInput, match=f"`harness.{key}` is not a valid pattern"):
        config_from({"harness": {"run": "x", key: ["*.py", pattern]}, "suites": suites})


def test_a_misspelt_verifier_is_named_before_a_plan_is_made(project):
    project.write(counting_files(more='verifier = "contans"'))
    assert project.error("plan", code=2)["hint"] == 'did you mean "contains"?'
