"""Writes `reference.json` with transformers. Run it in an environment that has torch and transformers."""

import json
from pathlib import Path

import numpy as np

SIZE = 168
PATCHES = [0, 11, 77, 143]


def pattern():
    """Return waves, a disc and a bar: (SIZE, SIZE, 3) bytes with no symmetry."""
    y, x = np.mgrid[:SIZE, :SIZE]
    pixels = np.stack([128 + 100 * np.sin(x / 9 + y / 31), 1.4 * y, 128 + 120 * np.cos(x * y / 900)], axis=2)
    pixels[(x - 50) ** 2 + (y - 110) ** 2 < 900] = (250, 220, 30)
    pixels[20:40, 90:160] = (20, 20, 60)
    return np.rint(pixels).astype(np.uint8)


if __name__ == "__main__":
    import torch
    import transformers

    values = (pattern() / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    model = transformers.Dinov2Model.from_pretrained("facebook/dinov2-small").eval()
    with torch.no_grad():
        tokens = model(torch.tensor(values, dtype=torch.float32).permute(2, 0, 1)[None]).last_hidden_state[0]
    rows = tokens[[0, *(1 + patch for patch in PATCHES)]].double().numpy().round(3).tolist()
    reference = {"transformers": transformers.__version__, "tokens": rows}
    Path(__file__).with_name("reference.json").write_text(json.dumps(reference) + "\n")
