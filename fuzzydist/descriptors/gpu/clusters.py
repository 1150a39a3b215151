"""The k-means of `regions/clusters.py`, for a batch on a device. No step waits for a value from the device."""

import torch
from torch.nn import functional

from fuzzydist.descriptors.regions.clusters import CLUSTERS, STEPS, box_corners


def clustered_batch(patches: torch.Tensor, moments: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Return (images, CLUSTERS, width) centres in float32 and their boxes, from (images, patches, width).

    `moments` are the `patch_moments`, on the same device.
    """
    units = functional.normalize(patches.float(), dim=2)
    seeds = _farthest_first(units)
    members = (seeds == torch.arange(units.shape[1], device=units.device)).float()
    centres, numbers = units.take_along_dim(seeds, 1), torch.arange(CLUSTERS, device=units.device)[:, None]
    for _ in range(STEPS):
        nearest = (centres @ units.mT).argmax(1, keepdim=True) == numbers
        members = torch.where(nearest.any(2, keepdim=True), nearest, members)
        centres = functional.normalize(members @ units, dim=2)
    return centres, torch.cat(box_corners(members, moments), 2).half()


def _farthest_first(units: torch.Tensor) -> torch.Tensor:
    """Return (images, CLUSTERS, 1): the patches that start the clusters."""
    closest = units @ units.sum(1)[..., None]
    seeds = [closest.argmin(1, keepdim=True)]
    for number in range(CLUSTERS - 1):
        similarities = units @ units.take_along_dim(seeds[-1], 1).mT
        closest = torch.maximum(closest, similarities) if number else similarities
        seeds.append(closest.argmin(1, keepdim=True))
    return torch.cat(seeds, 1)
