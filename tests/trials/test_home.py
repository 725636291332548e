import pytest

from support.cli import counting_files
from support.containers import EVERY_KIND, Box

CACHING = 'cat "$HOME/seen" "$XDG_CACHE_HOME/seen"; echo yes | tee "$HOME/seen" >"$XDG_CACHE_HOME/seen"'
OUTSIDE_TMPDIR = 'case "$HOME/" in "$TMPDIR"/*) exit 1 ;; esac'


@pytest.mark.parametrize("kind", EVERY_KIND)
def test_a_fresh_home_is_writable_outside_tmpdir_and_keeps_nothing(kind, tmp_path):
    with Box(kind, tmp_path, environ={"HOME": str(tmp_path)}, home="fresh") as box:
        endings = [box(f"{OUTSIDE_TMPDIR}; {CACHING}") for _ in range(2)]
    assert [(one.ending, one.stdout) for one in endings] == [("exited", b"")] * 2
    assert not (tmp_path / "seen").exists()


@pytest.mark.parametrize(("settings", "is_setup"), [({}, False), ({"home": "fresh"}, True)])
def test_the_default_and_a_setup_command_keep_the_users_home(tmp_path, settings, is_setup):
    with Box("process", tmp_path, environ={"HOME": str(tmp_path)}, **settings) as box:
        assert box('echo "$HOME"', needs_network=is_setup).stdout.decode() == f"{tmp_path}\n"


@pytest.mark.parametrize(("line", "warns"), [("", True), ('home = "user"', False), ('home = "fresh"', False)])
def test_start_says_what_the_default_risks(project, line, warns):
    project.write(counting_files(harness=line)).commit("baseline")
    assert any("share your HOME" in text for text in project.json("start")["warnings"]) == warns


def test_compare_says_so_too(project):
    project.write(counting_files() | {"other/answer.sh": "read n word; echo $n"})
    compared = project.run("compare", "harness", "other", "--tasks", "tasks.jsonl", "--run", ". ./answer.sh")
    assert "share your HOME" in compared.stderr
