"""Near copies, such as the frames of a burst. They are held out together, or each would vouch for the others."""

import hashlib
from collections.abc import Iterable, Sequence

import numpy as np

from fuzzydist.fuzzy.features import BoolArray, FloatArray, IntArray
from fuzzydist.fuzzy.space import Anchors, Space

# Squared distances, as shares of the mean one between two images of a class. Within COPY_DISTANCE, any two images are
# linked. Within a reach, an image is linked only to its nearest few, or links would chain through a dense class.
COPY_DISTANCE = 0.06
COUNTING_REACH = 0.3
HELD_OUT_REACH = 0.4  # wider, because a missed copy inflates every figure, and a false link costs little
LINKED_NEIGHBOURS = 2
MAX_CHAIN = 40  # images that such links may join
CHANCE = 1e-5  # in few dimensions these shares are lower, so that unrelated vectors are so close only this often
_ROWS_AT_ONCE = 1024


def group_codes(names: Sequence[str | None]) -> IntArray:
    """Return (images,): a number for each name of a group that the user has stated, and 0 for an image without one."""
    codes = {
        name: int.from_bytes(hashlib.blake2b(name.encode(), digest_size=7).digest()) + 1 for name in set(names) if name
    }
    return np.array([codes[name] if name else 0 for name in names], np.int64)


def find_copies(
    vectors: FloatArray, truth: BoolArray, stated: IntArray | None = None, reach: float = HELD_OUT_REACH
) -> IntArray:
    """Return (images,): group numbers, equal for near copies and for images with the same `stated` code."""
    space = Space.fit(vectors, truth, seed=0)
    points = space.points(vectors)
    anchors, nearest = Anchors(points), min(LINKED_NEIGHBOURS, len(points) - 1)
    least, most = _squared_radius(space, COPY_DISTANCE), _squared_radius(space, reach)
    pairs, lengths = [], []
    for start in range(0, len(points), _ROWS_AT_ONCE):
        distances = anchors.squared_distances(points[start : start + _ROWS_AT_ONCE])
        radii = np.partition(distances, nearest, axis=1)[:, nearest, None].clip(least, most)
        rows, columns = np.nonzero(distances <= radii)
        pairs.append(np.stack([rows + start, columns]))
        lengths.append(distances[rows, columns])
    links, length = np.concatenate(pairs, axis=1), np.concatenate(lengths)
    # A long chain is a dense class and no burst, so it loses its longest links until it falls apart.
    while most > least:
        groups, most = _components(links, len(points)), max(0.8 * most, least)
        kept = (np.bincount(groups)[groups[links[0]]] <= MAX_CHAIN) | (length <= most)
        links, length = links[:, kept], length[kept]
    if stated is not None:
        _, firsts, inverse = np.unique(stated, return_index=True, return_inverse=True)
        links = np.hstack([links, np.stack([np.arange(len(stated)), firsts[inverse]])[:, stated != 0]])
    return _components(links, len(points))


def _components(links: IntArray, images: int) -> IntArray:
    """Return (images,): equal numbers for the images that the (2, links) pairs connect."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    graph = coo_array((np.ones(links.shape[1], bool), tuple(links)), shape=(images, images))
    return np.asarray(connected_components(graph, directed=False)[1])


def copies_of(vectors: FloatArray, examples: FloatArray, truth: BoolArray) -> BoolArray:
    """Mark the `vectors` that are near copies of any of the `examples`, which have this (examples, classes) truth."""
    space = Space.fit(examples, truth, seed=0)
    anchors = Anchors(space.points(examples))
    parts = np.array_split(space.points(vectors), len(vectors) // _ROWS_AT_ONCE + 1)
    nearest = np.concatenate([anchors.squared_distances(part).min(axis=1) for part in parts])
    return nearest <= _squared_radius(space, COPY_DISTANCE)


def held_out_groups(
    vectors: FloatArray, truth: BoolArray, stated: IntArray | None, sides: Iterable[BoolArray]
) -> IntArray:
    """Return the groups of `find_copies`, but for one that holds a whole side, such as every positive.

    Nothing could be learnt without that group. So it is split into its near copies, or else into single images.
    """
    groups = find_copies(vectors, truth, stated)
    for side in sides:
        if side.sum() > 1 and (groups[side] == groups[side][0]).all():
            parts = find_copies(vectors, truth)
            if (parts[side] == parts[side][0]).all():
                parts = np.arange(len(groups))
            groups = np.where(groups == groups[side][0], groups.max() + 1 + parts, groups)
    return groups


def places_in_groups(groups: IntArray) -> IntArray:
    """Return (images,): 0 for the first image of each group, 1 for the second, and so on."""
    order = np.argsort(groups, kind="stable")
    places = np.empty(len(groups), np.intp)
    places[order] = np.arange(len(groups)) - np.searchsorted(groups[order], groups[order])
    return places


def members_of(groups: IntArray) -> list[IntArray]:
    """Return the image numbers of each group that has several."""
    order = np.argsort(groups, kind="stable")
    return [rows for rows in np.split(order, np.flatnonzero(np.diff(groups[order])) + 1) if len(rows) > 1]


def deal_folds(groups: IntArray, order: IntArray, folds: int) -> IntArray:
    """Return the fold of each image in `order`. Groups are dealt out in turn, as they first appear."""
    _, firsts, inverse = np.unique(groups[order], return_index=True, return_inverse=True)
    return np.asarray(np.argsort(np.argsort(firsts))[inverse] % folds)


def _squared_radius(space: Space, share: float) -> float:
    from scipy.special import chdtri

    length = len(space.centre)
    return float(2 * space.within_class_variance * min(share, chdtri(length, 1 - CHANCE) / length))
