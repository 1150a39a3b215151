"""The script that a user would write in place of fuzzydist: a data engine, a pretrained network, logistic regression.

It runs in the rivals' own environment, and writes `path,label` for the images under INPUT.
"""

import argparse
import csv
from pathlib import Path

import numpy as np


class Network:
    def __init__(self, name: str, precision: str) -> None:
        import torch

        torch.set_num_threads(1)  # one call per core is faster than one call on all cores
        self.name, self.dtype = name, getattr(torch, precision)
        if name.startswith("timm/"):
            import timm

            model = timm.create_model(f"hf-hub:{name}", pretrained=True, num_classes=0)
        else:
            from transformers import AutoModel

            model = AutoModel.from_pretrained(name)
            model = getattr(model, "vision_model", model)
        self.model = model.eval().to(self.dtype, memory_format=torch.channels_last)
        self.mean = torch.tensor([0.5] * 3 if "siglip" in name else [0.485, 0.456, 0.406]) * 255
        self.deviation = torch.tensor([0.5] * 3 if "siglip" in name else [0.229, 0.224, 0.225]) * 255

    def embed(self, images: np.ndarray) -> np.ndarray:
        """Return one vector for each of the (images, size, size, 3) bytes."""
        import torch

        with torch.inference_mode():
            pixels = ((torch.tensor(images) - self.mean) / self.deviation).permute(0, 3, 1, 2)
            found = self.model(pixels.to(self.dtype))
            if "dinov2" in self.name:  # what its own linear classifiers take
                found = torch.cat([found.pooler_output, found.last_hidden_state[:, 1:].mean(dim=1)], dim=1)
            return getattr(found, "pooler_output", found).flatten(1).float().numpy()


def with_ray_data(given: argparse.Namespace) -> tuple[list[str], np.ndarray]:
    import ray
    from PIL import Image

    # The actors decode too. On few cores that is faster than `read_images`, whose tasks they would starve.
    class Embedder:
        def __init__(self) -> None:
            self.network = Network(given.network, given.precision)

        def __call__(self, batch: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
            images = [Image.open(path).convert("RGB").resize((given.size, given.size)) for path in batch["path"]]
            return batch | {"vector": self.network.embed(np.stack(images))}

    ray.init(include_dashboard=False, log_to_driver=False)
    paths = [{"path": str(path)} for folder in (given.train, given.input) for path in Path(folder).glob("*/*")]
    files = ray.data.from_items(paths, override_num_blocks=max(len(paths) // 64, 1))
    pool = ray.data.ActorPoolStrategy(size=int(ray.cluster_resources()["CPU"]))
    rows = files.map_batches(Embedder, batch_size=given.batch, compute=pool, num_cpus=1).take_all()
    return [row["path"] for row in rows], np.stack([row["vector"] for row in rows])


def with_daft(given: argparse.Namespace) -> tuple[list[str], np.ndarray]:
    import daft
    from daft.functions import decode_image, download, resize

    network = Network(given.network, given.precision)

    # Daft calls this on a thread per core, and PyTorch lets go of the interpreter while it computes.
    @daft.func.batch(
        return_dtype=daft.DataType.list(daft.DataType.float32()), batch_size=given.batch, use_process=False
    )
    def embed(images: daft.Series) -> list[np.ndarray]:
        return list(network.embed(np.stack(images.to_pylist())))

    files = daft.from_glob_path([f"{folder}/*/*" for folder in (given.train, given.input)])
    pixels = resize(decode_image(download(files["path"]), mode="RGB"), given.size, given.size)
    found = files.with_column("image", pixels).select("path", vector=embed(daft.col("image"))).to_pydict()
    return [path.removeprefix("file://") for path in found["path"]], np.array(found["vector"], np.float32)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("train", "input", "out"):
        parser.add_argument(name)
    parser.add_argument("--engine", choices=["ray", "daft"], required=True)
    parser.add_argument("--network", required=True, help="its name on the model hub")
    parser.add_argument("--precision", choices=["float32", "bfloat16"], required=True)
    for name in ("size", "batch"):
        parser.add_argument(f"--{name}", type=int, required=True)
    given = parser.parse_args()
    found, vectors = (with_ray_data if given.engine == "ray" else with_daft)(given)

    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    paths = np.array(found)
    known = np.array([Path(path).is_relative_to(given.train) for path in found])
    # Cross-validation on OSR's training split chooses this penalty for DINOv2-small and ResNet-18.
    model = make_pipeline(StandardScaler(), LogisticRegression(C=0.1, max_iter=1000))
    model.fit(vectors[known], [Path(path).parent.name for path in paths[known]])
    with open(given.out, "w", newline="") as file:
        csv.writer(file).writerows(
            [("path", "label"), *zip(paths[~known], model.predict(vectors[~known]), strict=True)]
        )


if __name__ == "__main__":
    main()
