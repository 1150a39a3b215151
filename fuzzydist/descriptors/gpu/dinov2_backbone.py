"""The default network in PyTorch. It is written out, so that a GPU's node needs only the one file of weights."""

from pathlib import Path

import torch
from safetensors.numpy import load_file
from torch.nn import functional

from fuzzydist.descriptors.dinov2_weights import HEADS, PATCH, WIDTH, block_weights, embedding_weights
from fuzzydist.descriptors.gpu.torch_network import Backbone


class _Layers(torch.nn.Module):
    """Holds pairs of a weight and a bias, by name."""

    def __init__(self, pairs: dict[str, tuple[object, object]]) -> None:
        super().__init__()
        for name, (weight, bias) in pairs.items():
            self.register_buffer(f"{name}_weight", torch.tensor(weight))
            self.register_buffer(f"{name}_bias", torch.tensor(bias))

    def linear(self, name: str, x: torch.Tensor) -> torch.Tensor:
        return functional.linear(x, getattr(self, f"{name}_weight"), getattr(self, f"{name}_bias"))

    def norm(self, name: str, x: torch.Tensor) -> torch.Tensor:
        return functional.layer_norm(x, [WIDTH], getattr(self, f"{name}_weight"), getattr(self, f"{name}_bias"), 1e-6)


class _Block(_Layers):
    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        parts = self.linear("attention", self.norm("norm1", tokens)).reshape(*tokens.shape[:2], 3, HEADS, -1)
        queries, keys, values = parts.permute(2, 0, 3, 1, 4)
        attended = functional.scaled_dot_product_attention(queries, keys, values).transpose(1, 2).flatten(2)
        tokens = self.linear("projection", attended).add_(tokens)
        return self.linear("fc2", functional.gelu(self.linear("fc1", self.norm("norm2", tokens)))).add_(tokens)


class Dinov2Backbone(Backbone):
    first_token: torch.Tensor
    positions: torch.Tensor

    def __init__(self, path: Path, size: int) -> None:
        super().__init__()
        weights, self.grid = load_file(path), size // PATCH
        kernel, bias, first_token, positions = embedding_weights(weights, self.grid)
        last_norm = weights["layernorm.weight"], weights["layernorm.bias"]
        self.ends = _Layers({"patches": (kernel.reshape(WIDTH, -1), bias), "last": last_norm})
        self.register_buffer("first_token", torch.tensor(first_token))
        self.register_buffer("positions", torch.tensor(positions))
        self.blocks = torch.nn.Sequential(*(_Block(dict(pairs)) for pairs in block_weights(weights)))

    def forward(self, x: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        squares = x.permute(0, 2, 3, 1).reshape(len(x), self.grid, PATCH, self.grid, PATCH * 3).transpose(2, 3)
        patches = self.ends.linear("patches", squares.reshape(len(x), self.grid**2, -1)).add_(self.positions)
        tokens = self.ends.norm("last", self.blocks(torch.cat([self.first_token.expand(len(x), 1, -1), patches], 1)))
        halves = torch.stack([tokens[:, 0], tokens[:, 1:].mean(1)], 1)
        return functional.normalize(halves.float(), dim=2).flatten(1), tokens
