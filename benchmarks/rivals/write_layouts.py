"""Write OSR and VOC in other layouts, with those layouts' own libraries: python write_layouts.py DATA OUT

It runs in the rivals' environment. Hugging Face's `datasets` writes Parquet, and `supervision` writes the annotations.
"""

import csv
import shutil
import sys
from collections import defaultdict
from pathlib import Path

import datasets
import numpy as np
import supervision
from pycocotools.coco import COCO

Boxes = dict[Path, list[tuple[str, list[float]]]]


def annotated(boxes: Boxes) -> supervision.DetectionDataset:
    classes = sorted({name for objects in boxes.values() for name, _ in objects})
    annotations = {
        str(path): supervision.Detections(
            np.array([box for _, box in objects], float), class_id=np.array([classes.index(n) for n, _ in objects])
        )
        for path, objects in boxes.items()
    }
    return supervision.DetectionDataset(classes, list(annotations), annotations)


def write_coco(dataset: supervision.DetectionDataset, folder: Path) -> None:
    file = folder / "annotations/instances_train.json"
    dataset.as_coco(str(folder / "train"), str(file))
    assert len(COCO(file).getImgIds()) == len(dataset)


def osr(data: Path, out: Path) -> None:
    photos = sorted((data / "osr/train").glob("*/*.jpg"))
    label = datasets.ClassLabel(names=sorted({path.parent.name for path in photos}))
    columns = {
        "image": [{"bytes": path.read_bytes(), "path": path.name} for path in photos],
        "label": [path.parent.name for path in photos],
    }
    table = datasets.Dataset.from_dict(columns, datasets.Features({"image": datasets.Image(), "label": label}))
    for number in range(2):  # row groups of 100 are what the hub holds
        table.shard(2, number).to_parquet(out / f"osr-parts/data/train-0000{number}-of-00002.parquet", batch_size=100)
    table.to_parquet(out / "osr.parquet")
    table.to_parquet(out / "osr-one-group.parquet", batch_size=len(table))
    shutil.make_archive(str(out / "osr"), "zip", data / "osr", "train")
    write_coco(annotated({path: [(path.parent.name, [0, 0, 255, 255])] for path in photos}), out / "osr-coco")


def voc(data: Path, out: Path) -> None:
    boxes: Boxes = defaultdict(list)
    with (data / "voc/boxes.csv").open() as file:
        for row in csv.DictReader(file):
            if row["difficult"] == "0":
                corners = [float(row[key]) for key in ("xmin", "ymin", "xmax", "ymax")]
                boxes[data / "voc" / row["path"]].append((row["label"], corners))
    dataset = annotated(boxes)
    write_coco(dataset, out / "voc-coco")
    dataset.as_yolo(*(str(out / "voc-yolo" / name) for name in ("images/train", "labels/train", "data.yaml")))
    dataset.as_pascal_voc(str(out / "voc-xml/JPEGImages"), str(out / "voc-xml/Annotations"))


if __name__ == "__main__":
    for write in (osr, voc):
        write(*map(Path, sys.argv[1:]))
