"""Finds the files of a user's own network, also on a cluster to which `submit` has carried them."""

import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from fuzzydist.descriptors.cache import cached_folder
from fuzzydist.descriptors.names import split_network
from fuzzydist.descriptors.weights import WeightFiles
from fuzzydist.errors import FuzzydistError
from fuzzydist.temporary import temporary_folder

CARRIED = "FUZZYDIST_CARRIED"  # holds, as JSON, the path that the job names and the pieces of each file
PIECE_BYTES = 64 << 20  # Ray's dashboard accepts 100 MiB in one request


def find_local(descriptor: str) -> Path:
    """Return the file or folder that a descriptor names, or its namesake in the folder FUZZYDIST_NETWORKS."""
    path, carried = Path(split_network(descriptor)[1]), json.loads(os.environ.get(CARRIED, "{}"))
    if carried.get("path") == str(path):
        return _joined(carried["digest"], carried["files"]) / path.name
    spare = os.environ.get("FUZZYDIST_NETWORKS")
    for place in [path, *([Path(spare).expanduser() / path.name] if spare else [])]:
        if place.exists():
            return place
    raise FuzzydistError(
        f"The network {path} does not exist. Check the path; if it has moved, set FUZZYDIST_NETWORKS to the folder "
        f"that holds {path.name}."
    )


@contextmanager
def packed(descriptor: str, files: WeightFiles) -> Iterator[tuple[list[str], dict[str, str]]]:
    """Cut a network's files into pieces. Yield the folders that Ray must send as modules, and the job's variables."""
    path, folders = Path(split_network(descriptor)[1]), list[str]()
    pieces: dict[str, list[str]] = {}
    with temporary_folder() as temporary:
        for (_, digest), source in zip(files.digests, files.paths, strict=True):
            modules = pieces[str(source.relative_to(path.parent))] = []
            with source.open("rb") as file:
                for data in iter(partial(file.read, PIECE_BYTES), b""):
                    modules.append(f"fuzzydist_piece_{digest[:16]}_{len(folders)}")
                    folders.append(os.path.join(temporary, modules[-1]))
                    os.mkdir(folders[-1])
                    Path(folders[-1], "piece").write_bytes(data)
        yield folders, {CARRIED: json.dumps({"path": str(path), "digest": files.digest, "files": pieces})}


def _joined(digest: str, pieces: dict[str, list[str]]) -> Path:
    """Return a folder in the cache with the carried files. Each is joined from its pieces if it is not there yet."""
    folder = cached_folder("carried", digest)
    for name, modules in pieces.items():
        if (folder / name).exists():
            continue
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        with suppress(FileExistsError), tempfile.NamedTemporaryFile(dir=folder) as file:  # another job may be first
            for module in modules:
                spec = find_spec(module)
                assert spec and spec.submodule_search_locations
                with Path(next(iter(spec.submodule_search_locations)), "piece").open("rb") as piece:
                    shutil.copyfileobj(piece, file)
            file.flush()
            os.fsync(file)
            os.link(file.name, folder / name)
    return folder
