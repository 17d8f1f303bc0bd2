"""Whether two pictures are copies, by their pixels: lay one on the other, then look for any place where they differ.

A warp is a 3 x 3 matrix from a point of the first picture to the same point of the second, where each picture spans
0..1 on both axes. The limits were chosen on web pictures and copies made of them: see benchmarks/copies.py.
"""

from collections.abc import Iterator
from functools import cache, cached_property

import cv2
import numpy as np

from c2c_hf.core.pictures import Picture

_COARSE, _FINE = 64, 256  # Shorter sides at which a pair is compared. Most pairs are told apart at the first.
_MIRROR = np.array([[-1.0, 0, 1], [0, 1, 0], [0, 0, 1]])

# The search for a crop slides the middle of each picture over the other, at several sizes.
_TEMPLATE = 12
_SEARCH_SIDES = (17, 19, 21, 23, 25, 28, 31, 34)  # The template is cut from the first.
_LEAST_MATCH = 0.72  # Normalised cross-correlation.
_LEAST_OVERLAP = 0.7  # Of the picture that shows less.

# Compression and resampling explain a difference of _NOISE + _EDGE_NOISE * local contrast, in levels out of 255.
# A faint picture, such as one of fog, is allowed less: _LEAST_NOISE plus half the standard deviation of its brightness.
_NOISE, _EDGE_NOISE, _LEAST_NOISE = 10.0, 0.2, 2.0
_SIGMAS = (1, 2, 2)  # Of the blur of Y, Cr and Cb, in pixels. JPEG and WebP keep colour at half the resolution.
_FLAT = 4  # A lower local contrast is no detail.
_LEAST_DETAIL = 0.25  # A picture with detail on a smaller share of it is plain.
_MOST_EDITED = 0.15  # As a share of the pixels with detail.
_MOST_TONE_SHIFT = 20


class Pixels:
    """A picture in YCrCb, ready to be compared with several others."""

    def __init__(self, picture: Picture) -> None:
        self.picture = picture
        self.coarse = self.at(_COARSE)

    def at(self, side: int) -> np.ndarray:
        # A JPEG decoded at a smaller scale gains a part of a pixel at its far edges, which would misalign it.
        pixels = np.asarray(self.picture.open(2 * _FINE))
        return cv2.cvtColor(_fitted(pixels, min(side, *pixels.shape[:2])), cv2.COLOR_RGB2YCrCb)

    @cached_property
    def pyramid(self) -> list[np.ndarray]:
        grey = self.coarse[..., 0].astype(np.float32)
        levels = (_fitted(grey, side) for side in _SEARCH_SIDES)
        # Without their broad shading, or any two pictures of a sky above a field would match.
        return [_blur(level, 0.5) - _blur(level, 2) for level in levels]


def same_picture(first: Pixels, second: Pixels, *, allow_edits: bool = False) -> bool:
    """Whether the two differ only by size, compression, mirroring and cropping.

    With `allow_edits`, a picture with plenty of detail may also differ in tone, or in a small part such as a caption.
    """
    if first.picture.hash > second.picture.hash:  # The answer must not depend on the order.
        first, second = second, first
    fine = cache(lambda: (first.at(_FINE), second.at(_FINE)))
    for warp, cropped in _alignments(first, second):
        if _agree(*_overlay(first.coarse, second.coarse, warp), cropped, allow_edits):
            a, b = fine()
            if _agree(*_overlay(a, b, _refine(a, b, warp) if cropped else warp), cropped, allow_edits):
                return True
    return False


def _alignments(first: Pixels, second: Pixels) -> Iterator[tuple[np.ndarray, bool]]:
    """Each warp worth trying, and whether it crops."""
    for mirrored, flip in [(False, np.eye(3)), (True, _MIRROR)]:
        yield flip, False
        (forward, warp), (backward, inverse) = _search(first, second, mirrored), _search(second, first, mirrored)
        if max(forward, backward) >= _LEAST_MATCH:
            warp = _refine(first.coarse, second.coarse, warp if forward >= backward else np.linalg.inv(inverse))
            moved = np.abs(warp - flip).max() * _COARSE > 0.1  # Or it is the warp just tried.
            if moved and _overlap(warp) >= _LEAST_OVERLAP:
                yield warp, True


def _search(part: Pixels, whole: Pixels, mirrored: bool) -> tuple[float, np.ndarray]:
    """Template matching: how well the middle of `part` fits anywhere in `whole`, and the warp that puts it there."""
    source = part.pyramid[0][:, ::-1] if mirrored else part.pyramid[0]
    top, left = ((side - _TEMPLATE) // 2 for side in source.shape)
    template = np.ascontiguousarray(source[top : top + _TEMPLATE, left : left + _TEMPLATE])
    peaks = [cv2.minMaxLoc(cv2.matchTemplate(level, template, cv2.TM_CCOEFF_NORMED)) for level in whole.pyramid]
    best = max(range(len(peaks)), key=lambda level: peaks[level][1])
    _, match, _, (x, y) = peaks[best]
    shift = np.array([[1, 0, x - left], [0, 1, y - top], [0, 0, 1]])
    warp = _to_unit(whole.pyramid[best]) @ shift @ np.linalg.inv(_to_unit(source))
    return match, warp @ _MIRROR if mirrored else warp


def _refine(a: np.ndarray, b: np.ndarray, warp: np.ndarray) -> np.ndarray:
    """Aligns to a fraction of a pixel, by the enhanced correlation coefficient (Evangelidis and Psarakis, 2008)."""
    a, b, start = _same_scale(a[..., 0], b[..., 0], warp)
    stop = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 10, 1e-3)
    everywhere = np.ones_like(b)
    try:
        _, found = cv2.findTransformECC(a, b, start.astype(np.float32), cv2.MOTION_AFFINE, stop, everywhere, 3)
    except cv2.error:  # It did not converge.
        return warp
    return _to_unit(b) @ np.vstack([found, [0, 0, 1]]) @ np.linalg.inv(_to_unit(a))


def _overlap(warp: np.ndarray) -> float:
    """The area that both pictures show, as a share of the picture that shows less."""
    left, top, right, bottom = _shared_box(warp)
    return max(right - left, 0) * max(bottom - top, 0) * max(1, abs(np.linalg.det(warp)))


def _shared_box(warp: np.ndarray) -> tuple[float, float, float, float]:
    """The part of the first picture that the second shows too."""
    x, y, _ = np.sort(np.linalg.solve(warp, [[0, 1, 0, 1], [0, 0, 1, 1], [1, 1, 1, 1]])).clip(0, 1)
    return x[1], y[1], x[2], y[2]


def _overlay(a: np.ndarray, b: np.ndarray, warp: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """What both pictures show, pixel for pixel."""
    a, b, in_pixels = _same_scale(a, b, warp)
    size = a.shape[1::-1]
    b = cv2.warpAffine(b, in_pixels, size, None, cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP, cv2.BORDER_REPLICATE)
    left, top, right, bottom = np.round(np.multiply(_shared_box(warp), size * 2)).astype(int)
    return a[top:bottom, left:right], b[top:bottom, left:right]


def _agree(a: np.ndarray, b: np.ndarray, cropped: bool, allow_edits: bool) -> bool:
    """Whether two aligned pictures differ nowhere, or with `allow_edits` in few places."""
    if not a.size:
        return False
    noise = min(_NOISE, _LEAST_NOISE + float(_blur(a[::2, ::2, 0], 1).std()) / 2)
    unexplained = np.zeros(a.shape[:2], bool)
    for channel, sigma in enumerate(_SIGMAS):
        difference, contrast = _difference(a[..., channel], b[..., channel], sigma)
        if channel == 0:
            detail = np.count_nonzero(contrast > _FLAT)
            plain = detail < _LEAST_DETAIL * contrast.size
            # Two drawings of one shape on a plain ground can be laid on each other exactly, yet neither is a crop.
            if cropped and plain:
                return False
            allow_edits &= not plain
        if allow_edits:
            difference -= np.median(difference[::2, ::2]).clip(-_MOST_TONE_SHIFT, _MOST_TONE_SHIFT)
        unexplained |= np.abs(difference) > noise + _EDGE_NOISE * contrast
        if np.count_nonzero(unexplained) > (_MOST_EDITED * detail if allow_edits else 0):
            return False
    return True


def _difference(a: np.ndarray, b: np.ndarray, sigma: int) -> tuple[np.ndarray, np.ndarray]:
    """One channel's blurred difference, and its local contrast: the range of the levels within 2 sigma of a pixel."""
    a, b = a.astype(np.float32), b.astype(np.float32)
    mean, difference = _blur((a + b) / 2, sigma), _blur(a - b, sigma)
    # If one picture is sharper, their difference holds a multiple of the Laplacian. Least squares finds the multiple.
    laplacian = cv2.Laplacian(mean, -1)
    difference -= laplacian * np.clip((difference * laplacian).sum() / ((laplacian**2).sum() + 1), -1, 1)
    return difference, cv2.morphologyEx(mean, cv2.MORPH_GRADIENT, np.ones((4 * sigma + 1,) * 2, np.uint8))


def _same_scale(a: np.ndarray, b: np.ndarray, warp: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Shrinks whichever shows the scene more finely. Also gives the warp in pixels, as OpenCV takes it."""
    a_size, b_size = np.array(a.shape[1::-1]), np.array(b.shape[1::-1])
    zoom = np.linalg.norm(warp[:2, :2], axis=0) * b_size / a_size
    a, b = _resized(a, a_size * np.minimum(zoom, 1)), _resized(b, b_size / np.maximum(zoom, 1))
    return a, b, (np.linalg.inv(_to_unit(b)) @ warp @ _to_unit(a))[:2]


def _to_unit(pixels: np.ndarray) -> np.ndarray:
    """From a pixel's column and row to the place of its centre in 0..1."""
    height, width = pixels.shape[:2]
    return np.array([[1 / width, 0, 0.5 / width], [0, 1 / height, 0.5 / height], [0, 0, 1]])


def _fitted(pixels: np.ndarray, side: int) -> np.ndarray:
    """With this shorter side. A long strip is squeezed, to bound the work."""
    size = np.array(pixels.shape[1::-1])
    return _resized(pixels, side * np.minimum(size / size.min(), 4))


def _resized(pixels: np.ndarray, size: np.ndarray) -> np.ndarray:
    width, height = (max(1, round(side)) for side in size.tolist())
    return cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA)


def _blur(pixels: np.ndarray, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(pixels, (0, 0), sigma)
