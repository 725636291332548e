from functools import partial
from random import Random

import pytest

from rsistore.audit.covers import replayed_bundle
from rsistore.ledger.keys import own_signer
from support import fuzzing

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def seeds(tmp_path_factory):
    return fuzzing.make_seeds(tmp_path_factory.mktemp("seeds"))


@pytest.mark.parametrize(("parser", "inputs"), [("pack", 40), ("bundle", 40), ("reply", 5000)])
def test_a_parser_takes_changed_input(seeds, parser, inputs, tmp_path):
    check = partial(fuzzing.bundle, home=tmp_path) if parser == "bundle" else getattr(fuzzing, parser)
    random = Random(parser)
    for _ in range(inputs):
        data = bytearray(random.choice(seeds[parser]))
        for _ in range(random.randint(1, 3)):
            at, source = random.randrange(len(data)), random.randrange(len(data))
            data[at : at + random.randint(0, 8)] = data[source : source + random.randint(1, 8)]
        check(bytes(data))


def test_an_unchanged_forgery_replays_to_its_end(seeds, tmp_path):
    """Otherwise the fuzzer would never reach the later rules."""
    (tmp_path / "forged").write_bytes(fuzzing._forged(seeds["bundle"][0], own_signer(tmp_path)))
    with replayed_bundle(tmp_path / "forged") as (_, replay):
        assert replay.problems == []
        assert replay.state.summary.campaign.holdout_decision
