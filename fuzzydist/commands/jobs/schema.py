"""The keys of a job file. Run as a module, this prints their JSON Schema."""

import json
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field

from fuzzydist.descriptors.recipe import Descriptor
from fuzzydist.options import RANGES, Membership, Method, TNorm

LOCATIONS = ("train", "input", "out", "model", "labels", "attributes")
LISTS = ("labels", "classes", "drop", "label_columns")
_LIMITS = ("max_failed", "max_unknown")


def _key(description: str, **bounds: Any) -> Any:
    return Field(None, description=description, **bounds)


def _range(name: str) -> dict[str, float]:
    return dict(zip(("ge", "le"), RANGES[name], strict=True))


class JobKeys(BaseModel):
    """A job for `fuzzydist run` and `fuzzydist submit`. Each key is a flag of `run`."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, title="fuzzydist job")

    train: str = _key("The examples: one folder per class.")
    input: str = _key("The images to classify, or only to index.")
    out: str = _key("Gets train-index, model, index and results.")
    model: str = _key("An existing model, or MODEL@ID, in place of train.")
    descriptor: Descriptor = _key("For a new index. Default: dinov2.")
    size: int = _key("Pixels, for a new index. Default: 168; 256 for sift and orb.", ge=32, le=1024)
    label_columns: list[str] = _key("The 0/1 label columns of a table of vectors.")
    prune: bool = _key("Remove the rows of images that are gone from the source.")
    retry_failed: bool = _key("Try again the images that failed for good.")
    max_failed: str = _key("Fail above this many new failures, or this percentage of the images seen.")
    max_unknown: str = _key("Fail above this many unknown images, or this percentage of those scored in the run.")
    image_timeout: float = _key("Give up on an image after this many seconds. Default: 60.", gt=0, le=1200)
    labels: list[str] = _key("Files of path,label rows. Later files win.")
    source_labels: bool = _key("Whether folders and manifests give labels. Default: they do.")
    classes: list[str] = _key("Train only these classes.")
    drop: list[str] = _key("Leave these classes out of the model.")
    refresh: bool = _key("Retrain every class, and what they share.")
    method: Method = _key("Default: merged.")
    miss_rate: float = _key(
        "How often a class may be ruled out for its own images. Default: 0.02.", **_range("miss_rate")
    )
    seed: int = _key("Default: 0.", **_range("seed"))
    paper: bool = _key("Train the method rules or fqrc exactly as printed.")
    attributes: str = _key("Learn relative attributes from this file's ordering of the classes.")
    t_norm: TNorm = _key("Of the rules. Default: product; min with paper.")
    membership: Membership = _key("Of the rules. Default: gaussian.")
    bins: int = _key("Of the histograms. Default: 50.", **_range("bins"))
    core_at_mean: bool = _key("A trapezoid's core includes the bins at the mean.")
    wide_support: bool = _key("Its support reaches one bin past the data.")
    sum_memberships: bool = _key("Add memberships instead of multiplying them.")
    alpha_cut: float = _key("Rule out a class below this confidence. Default: 0.", **_range("alpha_cut"))
    equal_within: float = _key("Write ≡ up to this gap. Default: 0.", **_range("equal_within"))
    much_higher: float = _key("Write ≫ above this gap. Default: 0.5.", **_range("much_higher"))
    address: str = _key("The head node's HOST:PORT, for `run`. `submit` takes its own --address.")
    workers: int = _key("Use at most this many cores.", ge=1)
    resources: dict[str, Annotated[float, Field(gt=0)]] = _key("Ray resources that each task needs, beside one core.")
    worker_wait: float = _key("Seconds to wait for a usable node while none is starting. Default: 30.", ge=0)
    dry_run: bool = _key("Say what would be done, and write nothing.")


def json_schema() -> dict[str, Any]:
    """An editor sees `${VAR}` unexpanded, and takes the class `007` for a number, so the schema allows both."""
    schema = JobKeys.model_json_schema()
    text = {"type": ["string", "number", "boolean"]}
    for name, own in schema["properties"].items():
        description = own.pop("description")
        del own["title"], own["default"]
        forms: list[Any]
        if name in LISTS:
            forms = [text, {"type": "array", "items": text}]
        elif name in _LIMITS:
            forms = [{"type": "number", "minimum": 0}, {"type": "string", "pattern": r"^\d+(\.\d+)? ?%?$"}]
        else:
            forms = [own]
        forms += [{"type": "string", "pattern": r"\$\{.+\}"}, {"type": "null"}]
        schema["properties"][name] = {"description": description, "anyOf": forms}
    return {"$schema": "http://json-schema.org/draft-07/schema#"} | schema


if __name__ == "__main__":
    print(json.dumps(json_schema(), indent=1, ensure_ascii=False))
