"""`timm:NAME`: a network that timm loads, by its own name, from the model hub or from a folder."""

import json
from typing import TYPE_CHECKING, Any

from fuzzydist.descriptors.networks.pytorch import PyTorchRecipe
from fuzzydist.descriptors.weights import WeightFiles
from fuzzydist.errors import UsageError

if TYPE_CHECKING:
    from fuzzydist.descriptors.gpu.torch_network import Backbone


class TimmRecipe(PyTorchRecipe):
    packages = gpu_packages = ("torch", "timm")

    @classmethod
    def hub_files(cls, name: str, *, cache_first: bool = False) -> tuple[str, WeightFiles]:
        name, at, revision = name.removeprefix("hf-hub:").removeprefix("hf_hub:").partition("@")
        if "/" not in name:
            name = f"timm/{name if '.' in name else _with_default_weights(name)}"
        return super().hub_files(name + at + revision, cache_first=cache_first)

    def published_preprocessing(self, files: WeightFiles) -> dict[str, Any]:
        from timm.data import resolve_data_config

        config = json.loads((files.folder / "config.json").read_text())
        if "architecture" not in config:
            raise UsageError(f"{self.descriptor} is not a timm network. Write hf: in place of timm:.")
        data = resolve_data_config(pretrained_cfg=config.get("pretrained_cfg", config))
        channels, height, width = data["input_size"]
        if (channels, height) != (3, width) or data["crop_mode"] == "border" or data["crop_pct"] > 1:
            raise UsageError(
                f"{self.descriptor} has a preprocessing that fuzzydist cannot reproduce. "
                "Give --size, --mean, --std and --crop."
            )
        fields = {name: data[name] for name in ("mean", "std", "interpolation")}
        return fields | {"size": width, "crop": data["crop_pct"], "crops_square": data["crop_mode"] == "squash"}

    def backbone(self, files: WeightFiles) -> "Backbone":
        from fuzzydist.descriptors.networks.timm_loading import TimmBackbone

        return TimmBackbone(files.folder, self.size)


def _with_default_weights(architecture: str) -> str:
    import timm

    if not timm.is_model(architecture) or not (tag := timm.get_pretrained_cfg(architecture).tag):
        raise UsageError(f"timm has no pretrained network {architecture}. Give a name such as timm:resnet18.a1_in1k.")
    return f"{architecture}.{tag}"
