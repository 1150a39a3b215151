"""Networks that a user names, on CPUs: python -m benchmarks.networks cosines|scenes|accuracy|race [PART OF A NAME ...]

It needs the extra `torch`, and the networks in the model hub's cache; the part `download` puts them there.
"""

import logging
import shutil
import sys
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.multiclass import OneVsRestClassifier

from benchmarks.classifier import with_few_examples
from benchmarks.datasets import CACHE, Split, first_of_each_class, labelled_paths, load
from benchmarks.runners import Runner, conditions
from benchmarks.training import train
from fuzzydist.descriptors.decode import decode
from fuzzydist.descriptors.registry import new_recipe
from fuzzydist.fuzzy.features import FloatArray

ONNX_FILE = CACHE / "resnet-18.onnx"
# Each descriptor, with its network's name on the hub.
NETWORKS = {
    "hf:facebook/dinov2-base": "facebook/dinov2-base",
    "hf:google/siglip2-base-patch16-224": "google/siglip2-base-patch16-224",
    "hf:microsoft/resnet-50": "microsoft/resnet-50",
    "timm:resnet18.a1_in1k": "timm/resnet18.a1_in1k",
    f"onnx:{ONNX_FILE}": "microsoft/resnet-18",
}
EXAMPLES_PER_CLASS = 30


def download(descriptor: str) -> None:
    from huggingface_hub import snapshot_download

    snapshot_download(NETWORKS[descriptor], allow_patterns=["*.json", "model.safetensors"])
    if descriptor.startswith("onnx:"):
        import torch
        from transformers import AutoModel

        CACHE.mkdir(exist_ok=True)
        model, example = AutoModel.from_pretrained(NETWORKS[descriptor]).eval(), torch.zeros(1, 3, 224, 224)
        with warnings.catch_warnings(action="ignore"):
            torch.onnx.export(model, (example,), ONNX_FILE, output_names=["map", "vector"], dynamo=False)


def library_vector(descriptor: str) -> Callable[[Image.Image], FloatArray]:
    """Return what the network's own library computes in float32, with its own preprocessing."""
    import torch

    torch.set_grad_enabled(False)
    name = NETWORKS[descriptor]
    if descriptor.startswith("onnx:"):
        import onnxruntime

        session, mean, std = onnxruntime.InferenceSession(ONNX_FILE), (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)

        def from_file(photo: Image.Image) -> FloatArray:
            pixels = ((np.asarray(photo.resize((224, 224))) / 255 - mean) / std).astype(np.float32)
            return session.run(["vector"], {session.get_inputs()[0].name: pixels.transpose(2, 0, 1)[None]})[0].ravel()

        return from_file
    if descriptor.startswith("timm:"):
        import timm

        model = timm.create_model(f"hf-hub:{name}", pretrained=True, num_classes=0).eval()
        transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
        return lambda photo: model(transform(photo)[None]).numpy().ravel()
    from transformers import AutoImageProcessor, AutoModel

    model, processor = AutoModel.from_pretrained(name).eval(), AutoImageProcessor.from_pretrained(name)
    run = getattr(model, "get_image_features", model)
    return lambda photo: run(**processor(photo, return_tensors="pt")).pooler_output.numpy().ravel()


def cosines(descriptor: str) -> None:
    random, recipe, library = np.random.default_rng(0), new_recipe(descriptor), library_vector(descriptor)
    paths = [path for name in ("osr", "voc") for path in random.permutation([*labelled_paths(name, "test")])[:50]]
    extract, found = recipe.extractor(recipe.load_weights()), []
    for path in paths:
        ours = extract(decode(path.read_bytes(), recipe.decoded_size)).vector
        expected = library(Image.open(path).convert("RGB"))
        found.append(ours @ expected / np.linalg.norm(expected))
    print(f"{descriptor}: mean cosine {np.mean(found):.4f}, lowest {min(found):.4f}, on {len(found)} photos")


def multilabel_regression(known: Split, test: Split) -> float:
    """Return the rival's mAP, with its penalty chosen by cross-validation on the same examples."""
    vectors, folds = known.features.vectors, KFold(5, shuffle=True, random_state=0)

    def held_out(model: OneVsRestClassifier) -> float:
        scores = cross_val_predict(model, vectors, known.truth, cv=folds, method="decision_function")
        return average_precision_score(known.truth, scores)

    models = [OneVsRestClassifier(LogisticRegression(C=penalty, max_iter=1000)) for penalty in (1, 10, 100, 1000)]
    best = max(models, key=held_out).fit(vectors, known.truth)
    return average_precision_score(test.truth, best.decision_function(test.features.vectors))


def scenes(descriptor: str) -> None:
    known = load("osr", "train", descriptor, per_class=2 * EXAMPLES_PER_CLASS)
    labelled, best, rival = with_few_examples(known, load("osr", "test", descriptor), EXAMPLES_PER_CLASS)
    print(f"{descriptor}: OSR best-scored {best:.2%}, label {labelled:.2%}; logistic regression {rival:.2%}")


def accuracy(descriptor: str) -> None:
    scenes(descriptor)
    known, test = load("voc", "train", descriptor), load("voc", "test", descriptor)
    ours = average_precision_score(test.truth, train(known.features, known.truth)(test.features).scores)
    print(f"{descriptor}: VOC mAP {ours:.4f}; logistic regression {multilabel_regression(known, test):.4f}", flush=True)


def race(descriptor: str) -> None:
    """The slow networks get fewer images. It needs `make rivals`."""
    name, is_small = NETWORKS[descriptor], "resnet" in descriptor
    new_recipe(descriptor).load_weights()
    flags = ["--engine=ray", "--size=224", f"--batch={8 if is_small else 16}", f"--network={name}"]
    ours, rival = Runner(descriptor, ["--descriptor", descriptor]), Runner("Ray Data", flags, is_rival=True)
    with tempfile.TemporaryDirectory(prefix="race-") as folder:
        for split, count in (("train", EXAMPLES_PER_CLASS), ("test", 1000 if is_small else 15)):
            for path in first_of_each_class(labelled_paths("osr", split), count):
                Path(folder, split, path.parent.name).mkdir(parents=True, exist_ok=True)
                shutil.copy(path, Path(folder, split, path.parent.name))
        images = len(list(Path(folder).glob("*/*/*")))
        for runner in (ours, rival):
            runner.run(Path(folder, "train"), Path(folder, "test"))
    print(
        f"{descriptor}: {images} images in {ours.median_seconds:.1f} s, Ray Data {rival.median_seconds:.1f} s: "
        f"{rival.median_seconds / ours.median_seconds:.2f}×",
        flush=True,
    )


if __name__ == "__main__":
    logging.basicConfig(format="%(message)s")
    logging.getLogger("fuzzydist.descriptors.quantisation").setLevel(logging.DEBUG)
    part = {each.__name__: each for each in (download, cosines, scenes, accuracy, race)}[sys.argv[1]]
    print(conditions())
    for each in NETWORKS:
        if any(word in each for word in sys.argv[2:] or [""]):
            part(each)
