"""Loading a network with timm."""

from pathlib import Path

import timm
import torch

from fuzzydist.descriptors.gpu.torch_network import Backbone


class TimmBackbone(Backbone):
    """The vector is what the network's classifier would take."""

    def __init__(self, folder: Path, size: int) -> None:
        super().__init__()
        self.model = timm.create_model(f"local-dir:{folder}", pretrained=True)
        published = self.model.pretrained_cfg
        if published.get("fixed_input_size") and published["input_size"][-1] != size:
            self.model = timm.create_model(f"local-dir:{folder}", pretrained=True, img_size=size)

    def forward(self, x: torch.Tensor) -> tuple[torch.Tensor | None, torch.Tensor | None]:
        features = self.model.forward_features(x)
        has_grid = isinstance(features, torch.Tensor) and features.ndim in (3, 4)
        return self.model.forward_head(features, pre_logits=True), features if has_grid else None
