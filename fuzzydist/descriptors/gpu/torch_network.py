"""A network in PyTorch. The same code runs on a CPU where the GPU is only a logical one."""

import copy
import threading
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from fuzzydist.descriptors.neural import Floats, NeuralRecipe, Pixels, Regions, pooling, vectors_and_patches


class Backbone(torch.nn.Module):
    """Takes normalised (images, 3, size, size). Returns the pooled output and the features; one may be None."""


class Normalisation(torch.nn.Module):
    """From (images, size, size, 3) bytes to a backbone's input. Its memory stays channels-last, which is the faster."""

    mean: torch.Tensor
    scale: torch.Tensor

    def __init__(self, recipe: NeuralRecipe) -> None:
        super().__init__()
        self.bgr = recipe.bgr
        self.register_buffer("mean", 255 * torch.tensor(recipe.mean, dtype=torch.float32))
        self.register_buffer("scale", 1 / (255 * torch.tensor(recipe.std, dtype=torch.float32)))

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        return ((pixels.flip(3) if self.bgr else pixels) - self.mean).mul_(self.scale).permute(0, 3, 1, 2)


class CpuNetwork:
    """A network in float32, as its library runs it."""

    def __init__(self, backbone: Backbone, recipe: NeuralRecipe) -> None:
        self.backbone, self.normalise = backbone, Normalisation(recipe)

    @torch.inference_mode()
    def __call__(self, pixels: Pixels) -> tuple[Floats, Floats | None]:
        vectors, patches = vectors_and_patches(*self.backbone(self.normalise(torch.tensor(pixels))))
        return vectors.numpy(), None if patches is None else patches.numpy()


class TorchNetwork:
    """Each thread that calls has a stream of its own, so one thread's copies overlap another's arithmetic.

    Only bytes go to the device, from pinned memory, and only the vectors and the quantised regions come back.
    """

    def __init__(self, backbone: Backbone, recipe: NeuralRecipe, dtype: torch.dtype) -> None:
        self.device = "cuda" if torch.cuda.is_available() else "cpu"
        self.dtype, self.precision = dtype, str(dtype).removeprefix("torch.")
        self.backbone = copy.deepcopy(backbone).to(self.device, dtype).to(memory_format=torch.channels_last)
        self.normalise = Normalisation(recipe).to(self.device)
        self._module: Any = torch.get_device_module(self.device)
        self._module.synchronize()  # the weights are copied on the default stream
        self._local = threading.local()

    @torch.inference_mode()
    def __call__(self, batches: list[Pixels]) -> tuple[Floats, Regions]:
        if not hasattr(self._local, "stream"):
            self._local.stream = self._module.Stream()
        shape = (sum(map(len, batches)), *batches[0].shape[1:])
        pixels = torch.empty(shape, dtype=torch.uint8, pin_memory=self.device == "cuda")  # PyTorch reuses such memory
        np.concatenate(batches, out=pixels.numpy())
        try:
            with self._module.stream(self._local.stream):
                outputs = self._described(pixels.to(self.device, non_blocking=True))
                vectors, regions = (each.to("cpu", non_blocking=True) for each in outputs)
                # Without `blocking`, the wait would keep a core busy that could be decoding.
                copied = self._module.Event(**{"blocking": True} if self.device == "cuda" else {})
                copied.record()
                copied.synchronize()
        except torch.OutOfMemoryError as error:
            raise MemoryError(str(error)) from None
        return vectors.numpy(), regions.numpy()

    def _described(self, pixels: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        vectors, patches = vectors_and_patches(*self.backbone(self.normalise(pixels).to(self.dtype)))
        if patches is None:
            return vectors.float(), torch.zeros(len(pixels), 0, 1, dtype=torch.int8)
        if not hasattr(self._local, "pooling"):
            self._local.pooling = torch.tensor(pooling(patches.shape[1]), device=self.device, dtype=patches.dtype)
        regions = (self._local.pooling @ patches).float()
        largest = regions.abs().amax(dim=2, keepdim=True)
        vectors = torch.where(largest.isfinite().all(dim=1), vectors.float(), torch.nan)
        return vectors, regions.mul_(127 / largest.clamp_min(1e-12)).round_().to(torch.int8)


def torch_networks(backbone: Backbone, recipe: NeuralRecipe) -> Iterator[TorchNetwork]:
    """float16 has the finer steps, and bfloat16 serves a network whose values overflow it."""
    return (TorchNetwork(backbone, recipe, dtype) for dtype in (torch.float32, torch.float16, torch.bfloat16))
