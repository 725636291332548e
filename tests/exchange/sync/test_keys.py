import subprocess
import textwrap
import time

import pytest

from rsistore.errors import Refused
from rsistore.ledger.keys import listed_keys
from rsistore.ledger.reader import split_entry
from rsistore.records.base import Kind
from rsistore.records.events import HoldoutOpened
from rsistore.rules import protocol
from support.sharing import begun, experiment_of, key_of, person, signers, summary, teammate

KEY = "ssh-ed25519 " + "A" * 68


def keygen(path, *, kind="ed25519", passphrase=""):
    subprocess.run(["ssh-keygen", "-q", "-t", kind, "-N", passphrase, "-f", path], check=True)
    return " ".join(path.with_suffix(".pub").read_text().split()[:2])


def ssh_keygen_accepts(project, line, folder, *, changed=b""):
    with experiment_of(project).reading() as history:
        signed, signature = split_entry(history.store.read(history.state.summary.tip, Kind.ENTRY))
    armoured = [
        "-----BEGIN SSH SIGNATURE-----",
        *textwrap.wrap(signature.decode()),
        "-----END SSH SIGNATURE-----\n",
    ]
    (folder / "entry.sig").write_text("\n".join(armoured))
    (folder / "allowed").write_text(line)
    command = [
        "ssh-keygen",
        "-Y",
        "verify",
        "-f",
        "allowed",
        "-I",
        line.split()[0],
        "-n",
        "rsistore",
        "-s",
        "entry.sig",
    ]
    return subprocess.run(command, cwd=folder, input=signed + changed, capture_output=True).returncode == 0


def test_ssh_keygen_accepts_an_entry_with_the_line_that_key_prints(started, tmp_path):
    line = started.run("key").stdout
    assert ssh_keygen_accepts(started, line, tmp_path)
    assert not ssh_keygen_accepts(started, line, tmp_path, changed=b" ")


def test_a_user_signs_with_their_own_key_and_still_trusts_the_earlier_one(author, tmp_path):
    earlier, own = key_of(author), keygen(tmp_path / "id_ed25519")
    line = author.run("key", "--use", tmp_path / "id_ed25519.pub").stdout
    author.commit("mine", {"knows": "7\n"})
    assert own in line
    assert ssh_keygen_accepts(author, line, tmp_path)
    assert author.json("verify")["signers"] == sorted([earlier, own])


def test_another_sort_of_key_is_refused(stranger, tmp_path):
    keygen(tmp_path / "id_ecdsa", kind="ecdsa")
    assert "not an Ed25519 key" in stranger.error("key", "--use", tmp_path / "id_ecdsa", code=2)["message"]


@pytest.mark.slow
def test_a_key_with_a_passphrase_signs_through_the_agent(author, tmp_path, tmp_path_factory):
    key, socket = tmp_path / "id_ed25519", tmp_path_factory.mktemp("agent") / "s"
    own = keygen(key)
    author.env["SSH_AUTH_SOCK"] = str(socket)
    with subprocess.Popen(["ssh-agent", "-D", "-a", socket], stdout=subprocess.DEVNULL) as agent:
        try:
            while not socket.exists() and agent.poll() is None:
                time.sleep(0.01)
            subprocess.run(["ssh-add", "-q", key], env=author.env, check=True)
            subprocess.run(
                ["ssh-keygen", "-q", "-p", "-a", "1", "-P", "", "-N", "a phrase", "-f", key], check=True
            )
            author.run("key", "--use", key)
            author.commit("through the agent", {"knows": "7\n"})
        finally:
            agent.terminate()
    assert own in author.json("verify")["signers"]
    author.write({"harness/knows": "8\n"})
    assert "ssh-add" in author.error("commit", "-m", "no agent", code=2)["hint"]


@pytest.mark.parametrize(
    ("line", "allowed"),
    [
        (f"{KEY} a .pub file's comment", True),
        (f'  a,b namespaces="git,rsi*" {KEY}\r', True),
        (f'a valid-after="20200101",valid-before="29990101Z" {KEY}', True),
        (f'a NAMESPACES="git" {KEY}', False),
        (f'a namespaces="*,!rsistore" {KEY}', False),
        (f'a valid-before="20200101" {KEY}', False),
        (f"a cert-authority {KEY}", False),
        (f"# a {KEY}", False),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_signers_file_is_read_with_its_options(line, allowed, encoding, tmp_path):
    (tmp_path / "signers").write_text(f"{line}\n\n", encoding)
    assert listed_keys(tmp_path / "signers") == ({KEY} if allowed else set())


@pytest.mark.slow
def test_the_holdout_waits_for_a_second_person(tmp_path):
    first, remote = person(tmp_path / "first"), tmp_path / "remote"
    approvers = [f"first {key_of(first)}", f"{key_of(person(tmp_path / 'second'))} second"]
    frozen = begun(first, holdout=f"approvers = {approvers}", tasks=24).run("freeze")
    assert "rsis approve" in frozen.stdout and "rsis approve" in first.json("status")["next"]
    assert first.error("holdout", "--once", code=3)["kind"] == "not_approved"
    assert "someone else's" in first.error("approve", code=3)["message"]
    with experiment_of(first).writing() as ledger, pytest.raises(Refused, match="second person"):
        campaign = ledger.state.summary.campaign  # the rule itself, which `verify` replays
        ledger.append(HoldoutOpened(protocol.sign_off(campaign, "holdout_consumed", campaign.plan), 1))
    first.run("push", remote)
    assert "not among" in teammate(first, tmp_path / "third", remote).error("approve", code=3)["message"]

    second = teammate(first, tmp_path / "second", remote)
    assert second.json("approve", "H0")["approved_by"] == [key_of(second)]
    second.run("push")
    assert first.json("pull")["untrusted"] == [key_of(second)]
    assert first.json("status")["next"] == "rsis holdout --once"
    first.run("holdout", "--once")
    assert summary(first).campaign.holdout_decision
    assert first.error("verify", code=5)["kind"] == "untrusted"
    first.run("key", "--trust", signers(tmp_path, second))
    assert len(first.json("verify")["signers"]) == 2
