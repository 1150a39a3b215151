"""The rivals of `inspect`, in the rivals' own environment. Each reads one file and writes another."""

import json
import sys
from pathlib import Path

import numpy as np


def copies(listing: str, out: str) -> None:
    """Write the pairs of paths that imagededup's perceptual hash takes for copies, at its default distance."""
    from imagededup.methods import PHash

    hasher = PHash(verbose=False)
    hashes = {path: hasher.encode_image(path) for path in json.loads(Path(listing).read_text())}
    found = hasher.find_duplicates(encoding_map=hashes, search_method="brute_force", num_dist_workers=1)
    Path(out).write_text(json.dumps([[path, other] for path, others in found.items() for other in others]))


def labels(arrays: str, out: str) -> None:
    """Write how much cleanlab doubts each label, in each draw, for several settings of it and of its regression."""
    from cleanlab import multilabel_classification, rank
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import KFold, StratifiedKFold, cross_val_predict
    from sklearn.multiclass import OneVsRestClassifier

    given, doubts = np.load(arrays), {}
    for truth in given["truths"]:
        is_multi_label = truth.sum(axis=1).max() > 1
        for penalty in (1, 10, 100):
            model = LogisticRegression(C=penalty, max_iter=300)
            folds = (KFold if is_multi_label else StratifiedKFold)(5, shuffle=True, random_state=0)
            model, said = (OneVsRestClassifier(model), truth) if is_multi_label else (model, truth.argmax(axis=1))
            chances = cross_val_predict(model, given["vectors"], said, cv=folds, method="predict_proba")
            for method in ("self_confidence", "normalized_margin"):
                if is_multi_label:
                    lists = [np.flatnonzero(row).tolist() for row in truth]
                    quality = multilabel_classification.get_label_quality_scores(lists, chances, method=method)
                else:
                    quality = rank.get_label_quality_scores(said, chances, method=method)
                doubts.setdefault(f"C={penalty}, {method}", []).append(-quality)
    np.savez(out, **doubts)


if __name__ == "__main__":
    {"copies": copies, "labels": labels}[sys.argv[1]](*sys.argv[2:])
