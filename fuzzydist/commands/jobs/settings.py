"""What `run` and `submit` are told, from a job file, overrides and arguments together."""

from collections.abc import Mapping, Sequence
from typing import Any

from fuzzydist.errors import UsageError
from fuzzydist.options import JOB_KEYS, Place


def gather_settings(job: Place | None, overrides: Sequence[str] | None, settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return the options that are set. An empty list and a switch that is off count as not set, but 0 is a value."""
    if job is not None or overrides:
        from fuzzydist.commands.jobs.files import read_job  # pydantic is slow to import

        settings = read_job(job, overrides or (), settings)
    settings = {
        name: value
        for name, value in settings.items()
        if value not in ([], (), {}) and (value or not JOB_KEYS[name].switch)
    }

    def named(key: str) -> str:
        return JOB_KEYS[key].flag if job is None else f"the key {key}"

    if "out" not in settings:
        raise UsageError(f"Give {named('out')}, the folder for the tables{', or a job file' * (job is None)}.")
    if {"train", "model"} <= settings.keys():
        raise UsageError(f"Give either {named('train')} or {named('model')}, not both.")
    if not {"train", "input"} & settings.keys():
        raise UsageError(f"Give {named('input')}, the images to classify, or {named('train')}, the examples, or both.")
    if "max_unknown" in settings and not ("input" in settings and {"train", "model"} & settings.keys()):
        raise UsageError(f"This job classifies nothing. Leave out {named('max_unknown')}.")
    return settings
