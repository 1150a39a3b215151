"""How a network is named: `KIND:NAME`, where the name is one on the model hub, or a path."""

import os

from fuzzydist.errors import UsageError

_ONLY_FILES = "onnx:"


def split_network(descriptor: str) -> tuple[str, str]:
    """Return the kind, with its colon, and the name. A descriptor that is built in is all kind."""
    kind, colon, name = descriptor.partition(":")
    return kind + colon, name


def is_local(descriptor: str) -> bool:
    """Whether a `located` descriptor names the user's own files."""
    return os.path.isabs(split_network(descriptor)[1])


def located(descriptor: str, folder: str = "") -> str:
    """Make a network's path absolute. It starts at `folder`. A folder that exists there wins over a hub's name."""
    kind, name = split_network(descriptor)
    path = os.path.join(folder, os.path.expanduser(name))
    if not name or not (
        kind == _ONLY_FILES or name.startswith(("/", ".", "~")) or "://" in name or os.path.isdir(path)
    ):
        return descriptor
    if "://" in path:
        raise UsageError(f"A network's files must be on disk, but {descriptor} is at {path}. Download them first.")
    return kind + os.path.abspath(path)
