import subprocess
import textwrap
import time
from contextlib import suppress

import pytest

from rsistore.errors import BadInput, Refused
from rsistore.ledger.keys import listed_keys
from rsistore.ledger.reader import split_entry
from rsistore.records.base import Kind
from rsistore.records.events import HoldoutOpened
from rsistore.rules import protocol
from support.sharing import begun, experiment_of, key_of, person, signers, summary, teammate

KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAI" + "A" * 43


def keygen(path, *, kind="ed25519", passphrase=""):
    subprocess.run(["ssh-keygen", "-q", "-t", kind, "-N", passphrase, "-f", path], check=True)
    return " ".join(path.with_suffix(".pub").read_text().split()[:2])


def ssh_keygen_accepts(project, line, folder, *, changed=b"", principal=None):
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
        principal or line.split()[0],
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


LINES = """
a KEY | "a" KEY | b,a KEY more words | * KEY | !a KEY | "a KEY | a b KEY | a KEY= | a KEYx | a,KEY | a\xa0KEY
a ssh-rsa AAAA KEY | a # KEY | b OTHER KEY | b OTHER\\nKEY | b OTHER\\na KEY | b OTHER\x0ca KEY
a namespaces="rsistore" KEY | a namespaces=rsistore KEY | a namespace="git" KEY | a no-touch-required KEY
a namespaces="rsi[s]tore" KEY | a namespaces="rsi?tore" KEY | a namespaces="" KEY
a namespaces="git, rsistore" KEY | a namespaces="*,!!rsistore" KEY | a namespaces="*",namespaces="*" KEY
a namespaces="*", KEY | a namespaces="*"x KEY | a namespaces="* KEY | a namespaces = "git" KEY
a namespaces="*" valid-after="20200101" KEY | a NameSpaces="*",Valid-After="20200101" KEY
a valid-after="2020" KEY | a valid-after="2020010112" KEY | a valid-after="202001011200z" KEY
a valid-after="20200101UTC" KEY | a valid-after=20200101 KEY | a valid-after="19600101" KEY
a valid-before="29990101" KEY | a valid-before="20200101" KEY | a valid_before="20200101" KEY
a valid-after="29990101" KEY | a valid-after="20201301" KEY | a cert-authority KEY
a namespaces="RSISTORE" KEY
"""


def test_a_signers_file_allows_just_what_ssh_keygen_allows(started, tmp_path):
    key, ours, theirs = key_of(started), [], []
    for line in LINES.strip().replace("\n", " | ").split(" | "):
        text = line.replace("KEY", key).replace("OTHER", KEY).replace("\\n", "\n") + "\n"
        if ssh_keygen_accepts(started, text, tmp_path, principal="a"):
            theirs.append(line)
        with suppress(BadInput):
            ours += [line] * (key in listed_keys(tmp_path / "allowed"))
    assert ours == theirs and len(theirs) > 10


def test_a_public_keys_file_can_be_trusted_beside_other_lines(author, stranger, tmp_path):
    (tmp_path / "id.pub").write_text(f"{key_of(author)} a comment\n")
    stranger.write({"../home/allowed_signers": f"a {KEY}\n"}).run("key", "--trust", tmp_path / "id.pub")
    assert listed_keys(stranger.home / "allowed_signers") == {KEY, key_of(author)}


@pytest.mark.slow
def test_the_holdout_waits_for_a_second_person(tmp_path):
    first, remote = person(tmp_path / "first"), tmp_path / "remote"
    approvers = [f"first {key_of(first)}", f"{key_of(person(tmp_path / 'second'))} second"]
    begun(first, holdout=f"approvers = {approvers}", tasks=24).run("run")
    frozen = first.run("freeze")
    assert "rsis approve" in frozen.stdout and "rsis approve" in first.json("status")["next"]
    assert first.error("holdout", "--once", code=3)["kind"] == "not_approved"
    assert "someone else's" in first.error("approve", code=3)["message"]
    with experiment_of(first).writing() as ledger, pytest.raises(Refused, match="second person"):
        campaign = ledger.state.summary.campaign  # the rule itself, which `verify` replays
        (question,) = ledger.state.questions.below()
        ledger.append(HoldoutOpened(protocol.sign_off(campaign, "holdout_consumed", question), 1))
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
