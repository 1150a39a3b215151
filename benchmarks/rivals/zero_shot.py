"""The rival of `--words`: Ray Data runs the teacher on every image, and each is compared with the texts.

It runs in the rivals' own environment. JOB is a JSON file with `network`, `precision`, `paths` and `sentences`.
OUT gets the vectors of the `images` and the `texts`, and the `images_per_second` once the network is loaded.
"""

import json
import sys
import time
from pathlib import Path

import numpy as np
import ray
import torch
from PIL import Image
from transformers import AutoModel, AutoTokenizer

BATCH = 8


class Embedder:
    def __init__(self, name: str, precision: str) -> None:
        torch.set_num_threads(1)  # one call per core is faster than one call on all cores
        self.dtype = getattr(torch, precision)
        self.model = AutoModel.from_pretrained(name).vision_model.eval().to(self.dtype)

    def __call__(self, batch: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        started = time.time()
        images = [Image.open(path).convert("RGB").resize((224, 224), Image.BILINEAR) for path in batch["path"]]
        with torch.inference_mode():
            pixels = (torch.tensor(np.stack(images)) / 127.5 - 1).permute(0, 3, 1, 2)
            vectors = self.model(pixels.to(self.dtype)).pooler_output.float().numpy()
        return batch | {"vector": vectors, "started": np.full(len(vectors), started)}


def text_vectors(name: str, sentences: list[str]) -> np.ndarray:
    tokens = AutoTokenizer.from_pretrained(name)(sentences, padding="max_length", max_length=64, return_tensors="pt")
    with torch.inference_mode():
        return AutoModel.from_pretrained(name).get_text_features(**tokens).pooler_output.numpy()


def main(job_file: str, out: str) -> None:
    job = json.loads(Path(job_file).read_text())
    texts = text_vectors(job["network"], job["sentences"])
    ray.init(include_dashboard=False, log_to_driver=False)
    files = ray.data.from_items([{"path": path} for path in job["paths"]], override_num_blocks=len(job["paths"]) // 16)
    rows = files.map_batches(
        Embedder,
        batch_size=BATCH,
        compute=ray.data.ActorPoolStrategy(size=int(ray.cluster_resources()["CPU"])),
        fn_constructor_args=(job["network"], job["precision"]),
        num_cpus=1,
    ).take_all()
    rate = len(rows) / (time.time() - min(row["started"] for row in rows))
    by_path = {row["path"]: row["vector"] for row in rows}
    images = np.stack([by_path[path] for path in job["paths"]])
    images, texts = (each / np.linalg.norm(each, axis=1, keepdims=True) for each in (images, texts))
    np.savez(out, images=images, texts=texts, images_per_second=rate)


if __name__ == "__main__":
    main(*sys.argv[1:])
