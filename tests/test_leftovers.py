"""What killed runs leave in temporary folders is removed, and the networks' cache stays bounded."""

import os
import subprocess
import sys
from contextlib import contextmanager

import pytest

from fuzzydist.descriptors import cache
from fuzzydist.temporary import temporary_folder
from tests.support.collections import put

MAKES_A_FOLDER = """
from fuzzydist.temporary import temporary_folder
with temporary_folder() as folder:
    (folder / "deep").mkdir()
    (folder / "deep/data").touch()
    print(folder.name, flush=True)
    input()
"""
USES_THE_CACHE = """
from fuzzydist.descriptors.cache import cached_file
print(cached_file("in use", [], ".onnx", lambda: bytes(10_000)).name, flush=True)
input()
"""


@contextmanager
def killed_afterwards(program, **settings):
    """Yield the first line that the program prints."""
    pipes = dict.fromkeys(["stdin", "stdout"], subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", program], env=os.environ | settings, text=True, **pipes) as process:
        try:
            yield process.stdout.readline().strip()
        finally:
            process.kill()


def left_after_a_run(parent):
    with temporary_folder(parent):
        pass
    return set(os.listdir(parent))


def set_back(folder, days):
    for path in folder.rglob("*"):
        os.utime(path, (path.stat().st_mtime - days * 86400,) * 2)


def test_a_folder_stays_while_its_process_lives_and_no_longer(tmp_path):
    with killed_afterwards(MAKES_A_FOLDER, TMPDIR=str(tmp_path)) as name, temporary_folder(tmp_path) as own:
        set_back(tmp_path, 100)
        assert left_after_a_run(tmp_path) == {name, own.name}
        assert (tmp_path / name / "deep/data").exists()
    assert left_after_a_run(tmp_path) == set()


def test_a_folder_goes_when_its_block_fails(tmp_path):
    with pytest.raises(KeyboardInterrupt), temporary_folder(tmp_path):
        raise KeyboardInterrupt
    assert os.listdir(tmp_path) == []


def test_what_is_not_ours_stays(tmp_path, monkeypatch):
    with killed_afterwards(MAKES_A_FOLDER, TMPDIR=str(tmp_path)) as name:
        mine = put(tmp_path / "fuzzydist-demo/photo.png", "mine")
        (tmp_path / name / "link").symlink_to(tmp_path / "fuzzydist-demo")
    with monkeypatch.context() as patch:
        patch.setattr(os, "getuid", lambda: 54321)
        assert name in left_after_a_run(tmp_path)
    monkeypatch.setattr("socket.gethostname", lambda: "another machine")
    assert name in left_after_a_run(tmp_path)
    set_back(tmp_path, 8)
    assert left_after_a_run(tmp_path) == {"fuzzydist-demo"}
    assert os.path.exists(mine)


def test_the_cache_loses_what_has_been_out_of_use_for_longest(own_cache, monkeypatch):
    monkeypatch.setattr(cache, "KEPT_BYTES", 45_000)
    folder = cache.cache_folder()

    def asked_for(name):
        set_back(folder, 1)
        return cache.cached_file(name, [], ".npy", lambda: bytes(10_000))

    mine = put(folder / "notes.txt", bytes(50_000))
    earlier = put(folder / f"received-{'0' * 16}/weights/model.bin", bytes(10_000))
    with killed_afterwards(USES_THE_CACHE, HF_ASSETS_CACHE=str(folder.parent)) as in_use:
        a, b, _, c, d = map(asked_for, "abacd")
        assert not os.path.exists(earlier)
        assert set(folder.glob("[!.]*")) == {folder / in_use, folder / mine, a, c, d}
    e = asked_for("e")
    assert set(folder.glob("[!.]*")) == {folder / mine, a, c, d, e}
    assert len(list(folder.glob(".*"))) == 4
    assert asked_for("b") == b


def test_files_that_this_process_has_received_stay(own_cache, monkeypatch):
    monkeypatch.setattr(cache, "KEPT_BYTES", 0)
    weights = put(cache.cached_folder("received", "a" * 64) / "model.bin", "weights")
    set_back(cache.cache_folder(), 100)
    just_built = cache.cached_file("other", [], ".json", lambda: b"{}")
    cache.cached_folder("carried", "b" * 64)
    assert os.path.exists(weights)
    assert just_built.exists()
