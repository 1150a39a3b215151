"""`hf:NAME`: a network that transformers loads, from the model hub or a folder."""

from typing import TYPE_CHECKING, Any

from fuzzydist.descriptors.networks.pytorch import PyTorchRecipe
from fuzzydist.descriptors.weights import WeightFiles

if TYPE_CHECKING:
    from fuzzydist.descriptors.gpu.torch_network import Backbone


class TransformersRecipe(PyTorchRecipe):
    packages = gpu_packages = ("torch", "transformers")

    def margin(self, spare: int) -> int:
        return spare // 2

    def published_preprocessing(self, files: WeightFiles) -> dict[str, Any]:
        from fuzzydist.descriptors.networks.hf_loading import published_preprocessing

        return published_preprocessing(files.folder, self)

    def backbone(self, files: WeightFiles) -> "Backbone":
        from fuzzydist.descriptors.networks.hf_loading import TransformersBackbone

        return TransformersBackbone(files.folder, self)
