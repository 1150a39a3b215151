"""The packages that fuzzydist needs, and which of them this Python lacks.

A submitted job runs this module first. Anything on the cluster may be too old, so it imports only `packaging`, which
Ray brings, and it also runs on Python 3.9 and 3.10.
"""

import json
import os
import platform
import sys
from collections.abc import Iterable
from importlib.metadata import distributions
from importlib.util import find_spec

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

OLDEST_PYTHON = "3.11"
OLDEST_RAY = "2.52"  # the first with token authentication
VARIABLE = "FUZZYDIST_REQUIREMENTS"  # the client's `declared`, as JSON: a job's code travels without its metadata
_OTHER_BUILDS = {"onnxruntime": ["onnxruntime-gpu"]}


def declared() -> list[str]:
    """Return the requirements of pyproject.toml, with those of its extras."""
    if VARIABLE in os.environ:
        return list(json.loads(os.environ[VARIABLE]))
    return next((found.requires or [] for found in distributions(name="fuzzydist")), [])


def needed(*, with_torch: bool = False) -> dict[str, str]:
    """Return each requirement by its package's name. Ray is left out, as a cluster brings its own."""
    extra = {"extra": "torch" if with_torch else ""}
    return {
        canonicalize_name(each.name): f"{each.name}{each.specifier}"
        for each in map(Requirement, declared())
        if each.name != "ray" and (each.marker is None or each.marker.evaluate(extra))
    }


def of_packages(names: Iterable[str]) -> list[str]:
    known = needed(with_torch=True)
    return [known.get(name, name) for name in names]


def installed_version(name: str) -> "str | None":
    """Return the version that an import would find. A job's own environment comes before the node's on the path."""
    builds = [name, *_OTHER_BUILDS.get(name, ())]
    return next((found.version for build in builds for found in distributions(name=build)), None)


def unmet(requirements: Iterable[str]) -> list[str]:
    """Return the requirements that this Python does not meet, each with the version that it has instead."""
    lacking = [] if find_spec("fuzzydist") else ["fuzzydist"]
    for requirement in map(Requirement, requirements):
        version = installed_version(requirement.name)
        if version is None:
            lacking.append(requirement.name)
        elif not requirement.specifier.contains(version, prereleases=True):
            lacking.append(f"{requirement} (it has {version})")
    return lacking


def lack_message(lacking: list[str], where: str) -> str:
    remedy = "Install that on its nodes, or use `submit --install-deps`"
    return f"The cluster lacks {', '.join(lacking)} on {where}. {remedy}."


def _problem_of_head(more_packages: list[str]) -> "str | None":
    for name, found, oldest in (
        ("Python", platform.python_version(), OLDEST_PYTHON),
        ("Ray", installed_version("ray"), OLDEST_RAY),
    ):
        if found and Version(found).release < Version(oldest).release:
            return f"The cluster runs {name} {found}, but fuzzydist needs {oldest} or later. Upgrade its nodes."
    lacking = unmet([*needed().values(), *of_packages(more_packages)])
    return lack_message(lacking, "its head") if lacking else None


if __name__ == "__main__" and (problem := _problem_of_head(sys.argv[1:])):
    sys.exit(f"error: {problem}")
