"""`submit`: a job file's settings and the installed package's code, sent to a cluster through the Ray Jobs API."""

import json
import os
import re
import shlex
import uuid
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, cast

from fuzzydist import requirements
from fuzzydist.commands.jobs.settings import gather_settings
from fuzzydist.descriptors.names import is_local, split_network
from fuzzydist.descriptors.networks.local import packed
from fuzzydist.descriptors.networks.recipe import NetworkRecipe
from fuzzydist.descriptors.neural import NeuralRecipe
from fuzzydist.descriptors.recipe import Recipe
from fuzzydist.descriptors.registry import recipe_class
from fuzzydist.execution.submission import preflight
from fuzzydist.option_kinds import Place, PlaceOrSwitch, Places
from fuzzydist.options import JOB_KEYS
from fuzzydist.settings import Settings
from fuzzydist.sources.labels.words import is_words_file
from fuzzydist.storage.location import is_s3
from fuzzydist.summary import Summary

_STOP_SECONDS = 30  # for a stopped job to commit and write its record; Ray would allow 3


class SubmitSummary(Summary):
    id: str  # for `ray job status`, `logs` and `stop`
    address: str
    status: str  # SUBMITTED, or Ray's SUCCEEDED, FAILED or STOPPED

    def __str__(self) -> str:
        return self.id if self.status == "SUBMITTED" else f"{self.id}: {self.status.lower()}"


def submit(
    job: Place,
    *,
    address: str | None = None,
    overrides: Sequence[str] | None = None,
    wait: bool = True,
    install_deps: bool = False,
) -> SubmitSummary:
    """Run a job file on the cluster whose dashboard is at `address`, logging its output until it ends.

    Variables and relative paths are resolved here. Credentials are never sent: the nodes use their own.
    """
    settings = gather_settings(job, overrides, Settings.of()).having(address=None)  # on the cluster, Ray supplies it
    if settings.training.background is True:  # no flag says "the job's own input"
        settings = settings.having(background=f"{settings.job.out}/index")
    descriptor = settings.recipe.descriptor
    folders = _folders(settings)
    environment: dict[str, Any] = {
        "py_modules": [str(Path(__file__).parents[1])],  # a folder: Ray caches a wheel by name, and runs stale code
        "excludes": ["__pycache__"],
        "env_vars": {
            requirements.VARIABLE: json.dumps(requirements.declared()),
            preflight.VARIABLE: json.dumps(folders | {"resources": settings.cluster.resources or {}}),
            "RAY_JOB_STOP_WAIT_TIME_S": str(_STOP_SECONDS),
        },
    }
    if install_deps:
        environment["pip"] = _to_install(recipe_class(descriptor), settings.sync.device, bool(settings.words.words))
    # The head loads an hf: or timm: network itself. For the default one, only the nodes with GPUs need PyTorch.
    commands = [
        _module_command(requirements.__name__, *recipe_class(descriptor).packages),
        *([_module_command(preflight.__name__)] if folders["paths"] else []),
        _module_command("fuzzydist", "run", *_flags(settings)),
    ]
    name = re.sub(r"[^A-Za-z0-9]+", "-", Path(job).stem)[:40]
    job_id = f"fuzzydist-{name}-{datetime.now(UTC):%Y%m%d-%H%M%S}-{uuid.uuid4().hex[:6]}"

    # Ray is slow to import, and a wrong file is refused first.
    from fuzzydist.execution.submission.dashboard import Dashboard

    with _carried(descriptor) as (pieces, variables):
        environment["py_modules"] += pieces
        environment["env_vars"] |= variables
        dashboard = Dashboard(address or os.environ.get("RAY_API_SERVER_ADDRESS") or os.environ.get("RAY_ADDRESS"))
        dashboard.submit(job_id, " && ".join(commands), environment)
    if not wait:
        return SubmitSummary(job_id, dashboard.url, "SUBMITTED")
    status, failure = dashboard.follow(job_id)
    summary = SubmitSummary(job_id, dashboard.url, status)
    if failure:
        failure.summary = summary
        raise failure
    return summary


def _module_command(module: str, *arguments: str) -> str:
    """With a safe path, nothing in the node's working directory can stand in for the code that was sent.

    The flag -P does the same, but a Python that is too old would refuse it before the job could say so.
    """
    return shlex.join(["PYTHONSAFEPATH=1", "python", "-m", module, *arguments])


def _carried(descriptor: str | None) -> AbstractContextManager[tuple[list[str], dict[str, str]]]:
    """Pack a network that is on this machine. Any other path is left for the cluster to find."""
    if descriptor and is_local(descriptor) and (path := Path(split_network(descriptor)[1])).exists():
        return packed(descriptor, cast(type[NetworkRecipe], recipe_class(descriptor)).local_files(path))
    return nullcontext(([], {}))


def _flags(settings: Settings) -> list[str]:
    flags = []
    for key, value in settings.values().items():
        flag = key.replace("_", "-")
        if isinstance(value, bool):
            flags.append(f"--{flag}" if value else f"--no-{flag}")
        elif isinstance(value, dict):
            flags += [f"--{flag}={name}={amount}" for name, amount in value.items()]
        else:
            flags += [f"--{flag}={each}" for each in _listed(value)]
    return flags


def _folders(settings: Settings) -> dict[str, Any]:
    """Return the locations on disk that the cluster must see. They need not exist on this machine."""
    paths = [item for item in _listed(settings.words.words or []) if is_words_file(item) and not is_s3(item)]
    if is_local(teacher := settings.words.teacher or ""):
        paths.append(split_network(teacher)[1])
    out = None
    for key, value in settings.values().items():
        for location in _listed(value) if JOB_KEYS[key].is_a(Place, Places, PlaceOrSwitch) else ():
            if (
                location is False
                or key == "retire"
                or is_s3(location)
                or (key == "background" and location.startswith(f"{settings.job.out}/"))
            ):
                continue
            if key == "out":
                out, location = location, preflight.nearest_folder(location)
            elif key in ("export", "links"):
                location = preflight.nearest_folder(location)
            paths.append(re.sub(r"@[0-9a-f]{12}$", "", location) if key == "model" else location)
    return {"paths": paths, "out": out}


def _to_install(recipe: type[Recipe], device: str | None, has_words: bool) -> list[str]:
    if device != "cuda" or not issubclass(recipe, NeuralRecipe):
        return list(_requirements(with_torch=has_words or bool(recipe.packages)).values())
    needed = _requirements(with_torch=has_words or bool(recipe.gpu_packages))
    if not recipe.gpu_packages:  # then ONNX Runtime runs the network
        needed["onnxruntime"] = needed["onnxruntime"].replace("onnxruntime", "onnxruntime-gpu[cuda,cudnn]")
    return list(needed.values())


def _requirements(*, with_torch: bool) -> dict[str, str]:
    """Return each dependency by name, pinned where it is installed here."""
    needed = requirements.needed(with_torch=with_torch)
    for name in needed:
        if version := requirements.installed_version(name):
            # A build's label, as in 2.13.0+cpu, would give the cluster a PyTorch without CUDA, or none.
            needed[name] = f"{name}=={version.partition('+')[0]}"
    return needed


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
