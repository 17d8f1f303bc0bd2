"""Finds copies of a picture: scaled, recompressed, mirrored or cropped. See docs/copies.md.

Descriptors suggest pairs, and `alignment.same_picture` decides. No cosine could decide: to SigLIP a photo and its
thumbnail are further apart than two cats of one breed. OpenCV is imported late, since few commands need it.
"""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from typing import TypeVar

import numpy as np

from c2c_hf.core.pictures import Picture
from c2c_hf.core.stored import hashes_of, have_pixels, take
from c2c_hf.core.vectors import unit
from c2c_hf.stats.neighbours import EXACT_UP_TO, Read, groups, nearest, nearest_to

# Descriptors of the pixels find more copies than features do, but every picture must be decoded for them.
DECODED_UP_TO = 5000

# Which neighbours get the pixel test: those whose cosine stands 0.2 above that of the sixth nearest, the nearest two
# if their cosines are high in themselves, and in any case the 150 that stand out most.
_NEIGHBOURS, _GAP = 6, 0.2
_CLOSE_NEIGHBOURS, _CLOSE = 2, 0.85
_ALWAYS_TESTED = 150
_SHRINKAGE = 0.5
_WHITENING_SAMPLE = 10_000
_INDEX_WIDTH = 256
_BLOCK = 1024

Item = TypeVar("Item")
Result = TypeVar("Result")


def are_copies(a: Picture, b: Picture, *, allow_edits: bool = False) -> bool:
    """Whether two pictures differ only by size, compression, mirroring and cropping.

    With `allow_edits`, a photo with a caption, a watermark or a change of tone is a copy too.
    """
    return bool(_confirmed([a], [b], np.zeros((1, 2), int), allow_edits)[0])


def copy_groups(pictures: Sequence[Picture], vectors: Read | None = None, *, allow_edits: bool = False) -> np.ndarray:
    """For each picture, the row that stands for it and all its copies: the one with the lowest hash.

    `vectors` reads the pictures' features. Above `DECODED_UP_TO` pictures they save decoding any but the likely copies.
    """
    # Sorting by hash merges identical files, and makes the result independent of the pictures' order.
    hashes = np.fromiter(hashes_of(pictures), "S32", len(pictures))
    _, distinct, place = np.unique(hashes, return_index=True, return_inverse=True)
    count = len(distinct)
    if count < 2:
        return distinct[place]

    if vectors is not None and count > DECODED_UP_TO:
        descriptors = [whitened(lambda rows: vectors(distinct[rows]), count)]
    else:
        descriptors = [whitened(each.__getitem__, count) for each in _describe([pictures[row] for row in distinct])]

    leaders, linked, tried = np.arange(count), np.empty((0, 2), int), np.empty(0, int)
    while len(leaders) > 1:
        pairs = np.sort(np.vstack([_plausible_among(leaders, read) for read in descriptors]), axis=1)
        new = np.setdiff1d(pairs @ [count, 1], tried)  # Each pair as one number.
        pairs, tried = np.column_stack(np.divmod(new, count)), np.append(tried, new)
        linked = np.vstack([linked, pairs[_confirmed(pictures, pictures, distinct[pairs], allow_edits)]])
        # Copies fill each other's lists of neighbours, and may hide further ones. If so, search again with one of each.
        leaders, sizes = np.unique(groups(count, linked)[leaders], return_counts=True)
        if sizes.max() <= _CLOSE_NEIGHBOURS or count > DECODED_UP_TO:
            break
    return distinct[groups(count, linked)][place]


class CopyIndex:
    """A set of pictures to look for leaks in. A lightly edited copy leaks as much as a plain one, so it counts.

    `vectors` are features, as for `copy_groups`. Without them the answers are the same for every backbone. They are
    needed if a picture of the set has no pixels, and then a high cosine to it is taken for a copy.
    """

    def __init__(self, pictures: Sequence[Picture], vectors: np.ndarray | None = None) -> None:
        self._pictures = pictures
        self._hashes = np.sort(np.fromiter(hashes_of(pictures), "S32", len(pictures)))
        self._answers: dict[str, bool] = {}
        self._by_features = vectors is not None and needs_vectors(pictures)
        self._descriptors = [vectors] if vectors is not None and self._by_features else _describe(pictures)
        self._whiteners = [_whitener(each.__getitem__, len(pictures)) for each in self._descriptors if len(each)]

    def contains(self, pictures: Sequence[Picture], vectors: np.ndarray | None = None) -> np.ndarray:
        """For each picture, whether the set holds a copy of it. Give `vectors` if the set was given its own."""
        hashes = np.fromiter(hashes_of(pictures), "S32", len(pictures))
        held = np.searchsorted(self._hashes, hashes) < np.searchsorted(self._hashes, hashes, "right")
        self._answers.update((pictures[row].hash, True) for row in np.flatnonzero(held).tolist())
        new = list({each.hash: row for row, each in enumerate(pictures) if each.hash not in self._answers}.values())
        if new and len(self._pictures):
            asked = [pictures[row] for row in new]
            if not self._by_features:
                queries = _describe(asked)
            elif vectors is None:
                raise ValueError("An index of features must be asked with features.")
            else:
                queries = [vectors[new]]
            pairs = np.unique(np.vstack(list(map(self._candidates, range(len(queries)), queries))), axis=0)
            seen, same = have_pixels(take(self._pictures, pairs[:, 1])), np.zeros(len(pairs), bool)
            same[seen] = _confirmed(asked, self._pictures, pairs[seen], allow_edits=True)
            if not seen.all():
                (rows, known), whiten = pairs[~seen].T, self._whiteners[0]
                same[~seen] = (whiten(queries[0][rows]) * whiten(self._descriptors[0][known])).sum(axis=1) >= _CLOSE
            copied = set(pairs[same, 0].tolist())
            self._answers.update((picture.hash, row in copied) for row, picture in enumerate(asked))
        return np.array([self._answers.get(picture.hash, False) for picture in pictures], bool)

    def _candidates(self, kind: int, queries: np.ndarray) -> np.ndarray:
        whiten, known = self._whiteners[kind], self._descriptors[kind]
        return _plausible(*nearest_to(whiten(queries), lambda rows: whiten(known[rows]), len(known), _NEIGHBOURS))


def needs_vectors(pictures: Sequence[Picture]) -> bool:
    """Whether a `CopyIndex` of these pictures would use their features."""
    return len(pictures) > DECODED_UP_TO or not have_pixels(pictures).all()


def whitened(read: Read, count: int) -> Read:
    """Unit vectors in which what many pictures share, such as their subject, counts for less than what one has."""
    whiten = _whitener(read, count)
    return lambda rows: whiten(read(rows))


def _whitener(read: Read, count: int) -> Callable[[np.ndarray], np.ndarray]:
    """x -> unit((x - mean) @ W), where inverse(W @ W.T) is the covariance, shrunk toward a scaled identity."""
    sample = np.asarray(read(np.arange(0, count, max(1, count // _WHITENING_SAMPLE))), np.float32)
    mean, width = sample.mean(axis=0), sample.shape[1]
    sample = sample - mean
    scatter = (sample.T @ sample).astype(np.float64)
    # The identity is scaled as the mean of the eigenvalues that are not zero, of which few rows give few.
    shrunk = (1 - _SHRINKAGE) * scatter / max(np.trace(scatter), 1e-12) + _SHRINKAGE * np.eye(width) / min(sample.shape)
    projection = np.linalg.inv(np.linalg.cholesky(shrunk)).T.astype(np.float32)
    if count > EXACT_UP_TO and width > _INDEX_WIDTH:  # A random projection keeps cosines, and shrinks the index.
        projection = projection @ np.random.default_rng(0).standard_normal((width, _INDEX_WIDTH), np.float32)
    return lambda x: unit((x - mean) @ projection)


def _plausible_among(rows: np.ndarray, read: Read) -> np.ndarray:
    return rows[_plausible(*nearest(lambda some: read(rows[some]), len(rows), _NEIGHBOURS))]


def _plausible(cosines: np.ndarray, found: np.ndarray) -> np.ndarray:
    """The pairs of a row and its neighbour that are worth a pixel test."""
    real = np.isfinite(cosines)
    gaps = np.where(real, cosines - np.maximum(cosines[:, -1:], -1), -1)
    chosen = gaps >= min(_GAP, np.sort(gaps, axis=None)[-_ALWAYS_TESTED:][0])
    chosen[:, :_CLOSE_NEIGHBOURS] |= cosines[:, :_CLOSE_NEIGHBOURS] >= _CLOSE
    return np.column_stack([np.nonzero(chosen & real)[0], found[chosen & real]])


def _describe(pictures: Sequence[Picture]) -> list[np.ndarray]:
    """Two descriptors of each picture: a perceptual hash, and a colour histogram, which also survives a crop."""
    import cv2

    # Photos' amplitudes fall as 1 / frequency, so this weight gives each coefficient an equal say.
    frequencies = np.hypot(*np.mgrid[:16, :16]).astype(np.float32)

    def describe(picture: Picture) -> tuple[np.ndarray, np.ndarray]:
        small = cv2.resize(np.asarray(picture.open(64)), (64, 64), interpolation=cv2.INTER_AREA)
        small = cv2.cvtColor(small, cv2.COLOR_RGB2YCrCb)
        # Mirroring changes only the signs of the cosine transform.
        layout = np.abs(cv2.dct(small[..., 0].astype(np.float32))[:16, :16]) * frequencies
        # Nearly all of a photo's colours lie within 40 levels of grey.
        small[..., 1:] = small[..., 1:].clip(88, 167)
        colours = cv2.calcHist([small], [0, 1, 2], None, [6, 10, 10], [0, 256, 88, 168, 88, 168])
        return layout.ravel(), np.sqrt(colours.ravel())

    return [unit(np.array(each)) for each in zip(*_in_threads(describe, pictures), strict=True)]


def _confirmed(
    firsts: Sequence[Picture], seconds: Sequence[Picture], pairs: np.ndarray, allow_edits: bool
) -> np.ndarray:
    """For each pair of a row of `firsts` and a row of `seconds`, whether their pixels show them to be copies."""
    from c2c_hf.stats.alignment import Pixels, same_picture

    decode = lru_cache(_BLOCK)(Pixels)

    def confirm(pair: int) -> bool:
        a, b = firsts[pairs[pair, 0]], seconds[pairs[pair, 1]]
        return a.hash == b.hash or same_picture(decode(a), decode(b), allow_edits=allow_edits)

    return np.array(_in_threads(confirm, range(len(pairs))), bool)


def _in_threads(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """A block at a time, since a pool holds a future for every item that it is given."""
    with ThreadPoolExecutor(min(os.cpu_count() or 1, 4)) as pool:
        blocks = (range(len(items))[start : start + _BLOCK] for start in range(0, len(items), _BLOCK))
        return [result for block in blocks for result in pool.map(lambda row: function(items[row]), block)]
