"""Loading a network and its image processor with transformers."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from PIL import Image

from fuzzydist.descriptors.decode import Picture
from fuzzydist.descriptors.gpu.torch_network import Backbone, Normalisation
from fuzzydist.descriptors.networks.recipe import NetworkRecipe
from fuzzydist.descriptors.probes import sample_photos
from fuzzydist.errors import UsageError

SAFELY = {"trust_remote_code": False, "local_files_only": True}
# These fields of a config.json can name a kernel on the hub, which is code. None lets transformers choose its own.
_OWN_KERNELS = {"attn_implementation": None, "experts_implementation": None}
_CONVNEXT_SQUARE_FROM = 384  # from this size on, ConvNeXt's processor ignores its `crop_pct`
_MOST_DIFFERENCE = 0.03  # between our pixels and the processor's, as a share of their deviation
_STATE_IT = "Give --size, --mean, --std and --crop"


class TransformersBackbone(Backbone):
    """The vector is the network's pooled output. For a text-image network, that is in the space of its texts."""

    def __init__(self, folder: Path, recipe: NetworkRecipe) -> None:
        super().__init__()
        self.model, missing = load_model(folder, recipe.descriptor)
        # A classifier's file has no weights for the pooler, which it does not use.
        self.has_pooler = not any("pooler" in key for key in missing)
        self.is_text_image = hasattr(self.model, "get_image_features") and hasattr(self.model, "text_model")
        if self.is_text_image and any(key.startswith("text_model") for key in missing):
            # A classifier made from a text-image network has only the image tower, and has not trained its pooling.
            self.model, self.is_text_image, self.has_pooler = self.model.vision_model, False, False
            missing = [key for key in missing if key.startswith("vision_model")]
        elif self.is_text_image:
            del self.model.text_model
        if needed := [key for key in missing if "pooler" not in key]:
            raise UsageError(f"{recipe.descriptor} lacks some weights, such as {min(needed)}. Save the whole network.")
        takes = inspect.signature(self._run).parameters
        published = getattr(getattr(self.model.config, "vision_config", self.model.config), "image_size", recipe.size)
        resizes = "interpolate_pos_encoding" in takes and published != recipe.size
        self.options = {"interpolate_pos_encoding": True} if resizes else {}

    def forward(self, x: torch.Tensor) -> tuple[torch.Tensor | None, torch.Tensor | None]:
        output = self._run(pixel_values=x, return_dict=True, **self.options)
        return output.get("pooler_output") if self.has_pooler else None, output.get("last_hidden_state")

    @property
    def _run(self) -> Any:
        return self.model.get_image_features if self.is_text_image else self.model.forward


def load_model(folder: Path, descriptor: str) -> tuple[Any, list[str]]:
    """Return the network, and the weights that its files lack. transformers has filled those in at random."""
    if '"quantization_config"' in (folder / "config.json").read_text():  # quantisers fetch kernels too
        raise UsageError(f"{descriptor} is quantised already. Name the network that it was made from.")
    with quiet():
        model, report = transformers.AutoModel.from_pretrained(
            folder, dtype=torch.float32, output_loading_info=True, weights_only=True, **SAFELY, **_OWN_KERNELS
        )
    return model, [key for key in report["missing_keys"] if "mask_token" not in key]


def published_preprocessing(folder: Path, recipe: NetworkRecipe) -> dict[str, Any]:
    """Read the image processor's settings, and check on a photo that they give the processor's own pixels."""
    if not any(folder.glob("*processor_config.json")):
        is_timm = '"pretrained_cfg"' in (folder / "config.json").read_text()
        remedy = "It is a timm network: write timm: in place of hf:" if is_timm else f"Save it there. Or: {_STATE_IT}"
        raise UsageError(f"{recipe.descriptor} has no preprocessor_config.json. {remedy}.")
    with quiet():
        processor = transformers.AutoImageProcessor.from_pretrained(folder, **SAFELY)
    photo, settings = sample_photos()[0], processor.to_dict()
    expected = np.asarray(processor(photo)["pixel_values"][0], np.float32)
    fields = _geometry(settings, expected.shape[-1]) | _colours(settings)
    published = replace(recipe, **fields)
    found = Normalisation(published)(torch.tensor(published.pixels(Picture(photo, *photo.size))[None]))[0].numpy()
    if found.shape != expected.shape or np.abs(found - expected).mean() > _MOST_DIFFERENCE * expected.std():
        raise UsageError(f"{recipe.descriptor} has a preprocessing that fuzzydist cannot reproduce. {_STATE_IT}.")
    return fields


def _geometry(settings: dict[str, Any], side: int) -> dict[str, Any]:
    size, crop = settings.get("size") or {}, 0.0
    if settings.get("crop_pct"):
        crop = settings["crop_pct"] if side < _CONVNEXT_SQUARE_FROM else 0
    elif size.get("shortest_edge") or size.get("height", side) != side:
        crop = min(side / (size.get("shortest_edge") or size["height"]), 1)
    interpolation = Image.Resampling(settings.get("resample", Image.Resampling.BILINEAR)).name.lower()
    return {
        "size": side,
        "crop": crop,
        "crops_square": bool(crop and size.get("height")),
        "interpolation": interpolation,
    }


def _colours(settings: dict[str, Any]) -> dict[str, Any]:
    white = 255 * (settings.get("rescale_factor", 1 / 255) if settings.get("do_rescale") else 1)
    mean, std = (settings["image_mean"], settings["image_std"]) if settings.get("do_normalize") else (0, 1)
    mean, std = ((np.broadcast_to(each, 3) / white).round(8).tolist() for each in (mean, std))
    return {"mean": mean, "std": std, "bgr": bool(settings.get("do_flip_channel_order"))}


@contextmanager
def quiet() -> Iterator[None]:
    """Hold back the progress bars, and the reports of a classifier's unused weights."""
    logs: Any = transformers.logging
    level, has_bars = logs.get_verbosity(), logs.is_progress_bar_enabled()
    logs.set_verbosity_error()
    logs.disable_progress_bar()
    try:
        yield
    finally:
        logs.set_verbosity(level)
        if has_bars:
            logs.enable_progress_bar()
