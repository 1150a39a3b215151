"""What `run` and `submit` are told, from a job file, overrides and arguments together."""

from collections.abc import Mapping, Sequence
from typing import Any

from fuzzydist.errors import UsageError
from fuzzydist.storage.location import Place

_SWITCHES = ("prune", "retry_failed", "refresh", "dry_run")  # off is the same as not set


def gather(job: Place | None, overrides: Sequence[str] | None, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Return the settings that are made. None is not a setting, but 0 and False are."""
    settings = {name: value for name, value in arguments.items() if value is not None}
    if job is not None or overrides:
        from fuzzydist.commands.jobs.files import read_job  # pydantic is slow to import

        settings = read_job(job, overrides or (), settings)
    settings = {
        name: value
        for name, value in settings.items()
        if value not in ([], (), {}) and (value or name not in _SWITCHES)
    }

    def named(key: str) -> str:
        return f"--{key.replace('_', '-')}" if job is None else f"the key {key}"

    if "out" not in settings:
        raise UsageError(f"Give {named('out')}, the folder for the tables{', or a job file' * (job is None)}.")
    if {"train", "model"} <= settings.keys():
        raise UsageError(f"Give either {named('train')} or {named('model')}, not both.")
    if not {"train", "input"} & settings.keys():
        raise UsageError(f"Give {named('input')}, the images to classify, or {named('train')}, the examples, or both.")
    if "max_unknown" in settings and not ("input" in settings and {"train", "model"} & settings.keys()):
        raise UsageError(f"This job classifies nothing. Leave out {named('max_unknown')}.")
    return settings
