import mmap
import os
import time
from contextlib import closing
from random import Random

import lmdb
import pytest

from rsistore.errors import Damaged
from rsistore.store import snapshots, stamps
from rsistore.store.folders import Selection, find_files
from rsistore.store.index import Index
from rsistore.store.objects import PACK, Store, create_store
from rsistore.store.secrets import Secrets


def test_the_index_is_a_sorted_dictionary(tmp_path):
    random, model = Random(0), {}
    with closing(Index(tmp_path / "index")) as index:
        for _ in range(30):
            if random.random() < 0.1:
                index.reset()
                model.clear()
            for _ in range(40):
                key = "".join(random.choices("abé/", k=random.randint(1, 5)))
                assert index.get(key) == model.get(key)
                model[key] = random.randbytes(random.choice([0, 10, 5000]))
                index.put(key, model[key])
            index.commit()
            for prefix in ("", "a", "b/", "é", "z"):
                assert index.scan(prefix) == {key: model[key] for key in model if key.startswith(prefix)}


@pytest.mark.parametrize("hidden", ["a", "b", "c"])
def test_a_key_that_has_vanished_is_not_taken_for_one_that_never_was(tmp_path, hidden):
    with closing(Index(tmp_path)) as index:
        for key in "abc":
            index.put(key, b"value")
        index.commit()
    with lmdb.open(str(tmp_path), lib_version=1) as environment, environment.begin(write=True) as transaction:
        transaction.delete(hidden.encode())
    with closing(Index(tmp_path)) as index:
        with pytest.raises(Damaged, match="a key is missing"):
            index.get(hidden)
        with pytest.raises(Damaged, match="a key is missing"):
            index.scan("")


def test_a_page_that_would_crash_lmdb_is_reported(tmp_path):
    with closing(Index(tmp_path)) as index:
        index.put("key", b"value")
        index.commit()
    time.sleep(0.05)
    data = bytearray((tmp_path / "data.mdb").read_bytes())
    page = data.index(b"value") // mmap.PAGESIZE * mmap.PAGESIZE
    data[page + 24 : page + 28] = b"\xfe" * 4  # where its two nodes lie
    (tmp_path / "data.mdb").write_bytes(data)
    with pytest.raises(Damaged, match="the index is unreadable"):
        Index(tmp_path)


def test_only_touched_files_are_read_again_even_if_size_and_time_are_put_back(tmp_path):
    create_store(tmp_path / ".rsis")
    for name in ("same", "edited"):
        (tmp_path / name).write_text("old")
    time.sleep(0.05)
    with closing(Store(tmp_path / ".rsis" / PACK, Index(), writable=True)) as store:
        snapshots.store_work(store, find_files(tmp_path, Selection()), Secrets({}))
        before = (tmp_path / "edited").stat()
        (tmp_path / "edited").write_text("new")
        os.utime(tmp_path / "edited", ns=(before.st_atime_ns, before.st_mtime_ns))
        files = find_files(tmp_path, Selection())
        assert list(stamps.unchanged_files(store, files)) == ["same"]
        assert snapshots.hash_tree(files, store) == snapshots.hash_tree(files)


def test_a_file_changed_within_one_tick_is_not_remembered(tmp_path, monkeypatch):
    (tmp_path / "fresh").write_text("new")
    monkeypatch.setattr(time, "time_ns", lambda: (tmp_path / "fresh").stat().st_ctime_ns + 1_000_000)
    assert stamps.settled_stamps(find_files(tmp_path, Selection())) == {}
