"""Verdicts on noisy, useless and flaky harnesses."""

import pytest
from scipy.stats import binom

from support.job import Job

# Right by chance, half the time. Each version of `knows` has luck of its own.
COIN = """read n word; set -- $(echo "$RSIS_SEED $knows" | cksum)
if [ $(($1 / 7 % 101)) -lt 50 ]; then echo "$n"; else echo no; fi
"""


def useless_edits(job, edits):
    for knows in range(100, 100 + edits):
        job.commit("a useless edit", {"knows": f"{knows}\n"})
        yield job.json("judge")


@pytest.mark.slow
@pytest.mark.long
def test_useless_edits_to_a_coin_are_kept_within_alpha_and_the_holdout_claims_no_gain(job):
    """Each comparison has a seed of its own. A loose alpha makes a KEEP by luck all but certain."""
    job.set_up(answer=COIN, tasks=200, more="[gate]\nalpha = 0.3\ncap = 40").run("start")
    keeps = [judged for judged in useless_edits(job, 50) if judged["verdict"] == "keep"]
    assert 0 < len(keeps) <= binom.ppf(0.99, 50, 0.3)
    assert keeps[-1]["candidate_score"] - keeps[-1]["incumbent_score"] > 0.1
    assert keeps[-1]["splits"] == ["validation"]

    job.run("freeze")
    suite = job.json("holdout", "--once", "--check", code=6)["suites"]["count"]
    assert (suite["finding"], suite["candidate"]) == ("inconclusive", pytest.approx(0.5, abs=0.1))


def test_two_tasks_or_a_perfect_baseline_are_warned_of_before_spending(job, tmp_path):
    warnings = job.set_up(tasks=2).json("plan")["warnings"]
    assert any("little or nothing can be shown" in warning for warning in warnings)
    assert job.trials() == []

    perfect = Job(tmp_path / "perfect" / "experiment", job.home).set_up(knows=60)
    warnings = perfect.json("plan", "--pilot", 10)["warnings"]
    assert any("already scores 1.00" in warning for warning in warnings)
    assert "already scores 1.00" in perfect.run("start").stderr


def test_a_gain_of_twenty_points_is_kept_despite_a_flaky_task(job):
    flaky = 'read n word; [ "$n" = 0 ] && [ $((RSIS_SEED / knows % 2)) = 0 ] && exit 1\n'
    ids = [f"t{n}" for n in range(21)]
    job.set_up(
        answer=flaky + '[ "$n" -lt "$knows" ] && echo "$n" || echo no',
        knows=10,
        more=f"split = {{ validation = {ids[:20]}, holdout = {ids[20:]} }}",
    ).run("start")
    job.commit("know four more of twenty", {"knows": "14\n"})
    assert job.json("judge", "--check")["verdict"] == "keep"
    assert "t0" in {trial.split()[0] for trial in job.trials()}


@pytest.mark.slow
def test_ten_discards_and_no_keep_verify_and_select_h0(job):
    baseline = job.set_up(knows=60, more="[gate]\ncap = 10").json("start")["baseline"]
    assert [judged["verdict"] for judged in useless_edits(job, 10)] == ["discard"] * 10
    job.run("judge", "--check", code=6)
    assert job.json("verify")["problems"] == []
    job.run("freeze")
    assert job.json("holdout", "--once", "--check", code=6)["selected"] == baseline


def test_a_tree_that_was_judged_is_recognised_under_a_new_commit(started):
    started.commit("know less", {"knows": "1\n"})
    first, trials = started.json("judge"), started.trials()
    started.commit("something else", {"knows": "2\n"})
    started.commit("try again", {"knows": "1\n"})
    assert "judge" not in started.json("status")["next"]
    again = started.json("judge")
    assert (again["decision"], again["recorded"], started.trials()) == (first["decision"], True, trials)


def test_the_arms_of_a_pair_share_a_seed_and_pairs_differ(started):
    judged = started.json("judge", "--jobs", 1)
    seeds = [trial.split()[1] for trial in started.trials()]
    assert seeds[::2] == seeds[1::2]
    assert len(set(seeds)) == judged["trials"] / 2


def test_a_noisy_harness_declared_deterministic_is_not_kept(job):
    once = 'read n word; [ $(grep -c "^t$n .* 16$" "$TRIAL_LOG") = 1 ] && [ $knows = 16 ] && echo $n || :'
    job.set_up(answer=once, harness="deterministic = true").run("start")
    job.commit("right only the first time", {"knows": "16\n"})
    judged = job.json("judge")
    assert (judged["verdict"], judged["reason"]) == ("discard", "plumbing")


def test_a_verifier_that_is_down_gives_no_score_and_the_comparison_goes_on_later(job):
    grader = '[ -e "$TRIAL_LOG.up" ] || { echo "no route" >&2; exit 1; }; grep -q \'"no\' && echo 0 || echo 1'
    job.write({"grade.sh": grader}).set_up(more='verifier = { path = "grade.sh", run = "sh grade.sh" }')
    job.run("start")
    job.commit("know all", {"knows": "60\n"})
    stopped = job.json("judge", "--jobs", 1, code=4)
    assert (stopped["verdict"], stopped["error"]["kind"]) == ("undecided", "infra")
    assert "no route" in stopped["error"]["message"]
    assert len(job.trials()) == 1
    job.log.with_suffix(".up").touch()
    assert job.json("judge")["candidate_score"] == 1
    assert job.json("verify")["ok"]


@pytest.mark.parametrize("more", ["range = [0, 10]", "[budget]\ntokens = 1000"])
def test_a_setting_that_could_have_no_effect_is_refused(job, more):
    assert job.set_up(more=more).error("start", code=2)["kind"] == "config"
