"""Pictures that a Python program holds: PIL images, arrays and tensors, and the rows of a `datasets.Dataset`."""

import io
import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias, TypeGuard

import numpy as np
from PIL import ExifTags, Image

from c2c_hf.core.classlist import class_key
from c2c_hf.core.messages import C2CError
from c2c_hf.core.pictures import Picture, UnreadablePicture

if TYPE_CHECKING:
    import datasets

Input = str | os.PathLike[str] | bytes | Image.Image | np.ndarray | Picture
Inputs: TypeAlias = "Input | Iterable[Input] | datasets.Dataset"
LabelledInputs: TypeAlias = "datasets.Dataset | Mapping[str, Inputs] | Iterable[tuple[Input, str]]"

PICTURE_COLUMNS = ("image", "img", "picture", "path", "file", "file_name", "filename", "url")
_PNG_MODES = ("1", "L", "LA", "P", "RGB", "RGBA")
_CHANNELS = (1, 3, 4)
_ROWS_AT_ONCE = 64


def is_dataset(value: object) -> bool:
    """A program that holds a dataset has imported `datasets`, so others need not wait for that import."""
    module = sys.modules.get("datasets")
    return module is not None and isinstance(value, module.Dataset | module.IterableDataset)


def has_splits(value: object) -> TypeGuard[Mapping[str, Any]]:
    module = sys.modules.get("datasets")
    return module is not None and isinstance(value, module.DatasetDict | module.IterableDatasetDict)


def each_input(images: Inputs) -> Iterator[Any]:
    """One picture, a batch of arrays, a dataset or any iterable of pictures, one at a time and not yet decoded."""
    if has_splits(images):
        raise C2CError(f"This dataset has the splits {', '.join(images)}. Give one of them.")
    if is_dataset(images):
        yield from (
            plain(cell) for table in _tables(images) for cell in table[_picture_column(images, table)].to_pylist()
        )
    elif isinstance(images, str | bytes | Mapping) or not isinstance(images, Iterable) or _is_one_array(images):
        yield plain(images)
    else:
        yield from map(plain, images)


def plain(cell: Any) -> Any:
    """The picture in a dataset's row, or in an undecoded `Image` cell. Anything else is returned as it is."""
    if not isinstance(cell, Mapping):
        return cell
    return plain(next((cell[key] for key in ("bytes", *PICTURE_COLUMNS) if cell.get(key) is not None), None))


def dataset_columns(dataset: "datasets.Dataset") -> tuple[dict[str, list[Any]], dict[str, Any]]:
    """Its columns, with the pictures under the name "image", and its features as plain data."""
    columns: dict[str, list[Any]] = {}
    for table in _tables(dataset):
        pictures = _picture_column(dataset, table)
        for name, cells in table.to_pydict().items():
            if name == pictures or class_key(name) != "image":
                columns.setdefault("image" if name == pictures else name, []).extend(cells)
    return columns, dataset.features.to_dict() if dataset.features else {}


def labelled_pairs(labelled: LabelledInputs) -> Iterator[tuple[Any, Any]]:
    """(picture, label) from such pairs, or from a dict that gives each class its pictures."""
    if isinstance(labelled, Mapping):
        yield from ((image, label) for label, images in labelled.items() for image in each_input(images))
        return
    for pair in labelled if isinstance(labelled, Iterable) else [labelled]:
        if not (isinstance(pair, tuple | list) and len(pair) == 2):
            raise C2CError(
                f"Labelled pictures cannot be read from a {type(pair).__name__}. Give a folder of class folders, "
                "a dataset, a dict from each class to its pictures, or (picture, class) pairs."
            )
        yield plain(pair[0]), pair[1]


def picture_of(image: object) -> Picture:
    """Of a path, bytes, a PIL image or an array."""
    if isinstance(image, Picture):
        return image
    return Picture.of(image if isinstance(image, str | os.PathLike | bytes) else _encoded(image))


def _encoded(image: object) -> bytes:
    """A lossless file of a PIL image or an array, so that it is turned, flattened and hashed as any file is."""
    if not isinstance(image, Image.Image):
        if not (hasattr(image, "__array__") or isinstance(image, list)):
            raise UnreadablePicture(f"a picture is a path, bytes, a PIL image or an array, not {type(image).__name__}")
        image = Image.fromarray(_pixels(image))
    output, exif = io.BytesIO(), Image.Exif()
    try:
        exif[ExifTags.Base.Orientation] = image.getexif().get(ExifTags.Base.Orientation, 1)
        # Only PNG keeps a palette's transparency, and only TIFF holds the other modes.
        image.save(
            output, "PNG" if image.mode in _PNG_MODES else "TIFF", exif=exif, compression="raw", compress_level=0
        )
    except (OSError, ValueError) as error:
        raise UnreadablePicture(f"damaged picture ({error})") from error
    return output.getvalue()


def _tables(dataset: "datasets.Dataset") -> Iterator[Any]:
    """Arrow batches follow `select` and `shuffle`, and leave each picture as the file that it was."""
    return dataset.with_format("arrow").iter(_ROWS_AT_ONCE)


def _picture_column(dataset: "datasets.Dataset", table: Any) -> str:
    from datasets import Image as ImageFeature

    typed = [name for name, feature in (dataset.features or {}).items() if isinstance(feature, ImageFeature)]
    spelled = {class_key(name): name for name in typed or table.column_names}
    named = [spelled[class_key(name)] for name in PICTURE_COLUMNS if class_key(name) in spelled]
    if not (named or len(typed) == 1):
        raise C2CError(
            f"The dataset has no one column of pictures among {', '.join(table.column_names)}. "
            "Rename the right one to 'image'."
        )
    return (named or typed)[0]


def _is_one_array(value: object) -> bool:
    """Three axes are one picture if the first or the last can be its channels, and otherwise a batch of grey ones."""
    shape: Sequence[int] = getattr(value, "shape", ())
    return len(shape) == 2 or (len(shape) == 3 and (shape[0] in _CHANNELS or shape[2] in _CHANNELS))


def _pixels(value: Any) -> np.ndarray:
    """8-bit pixels with the channels last."""
    try:
        array = np.asarray(value.detach().cpu() if hasattr(value, "detach") else value)
    except (TypeError, ValueError) as error:
        raise UnreadablePicture(f"not an array of pixels ({error})") from error
    if not (_is_one_array(array) and array.size and array.dtype.kind in "buif"):
        raise UnreadablePicture(
            f"an array of {array.dtype} with the shape {array.shape} is no picture; give height x width x 3"
        )
    if array.ndim == 3 and array.shape[2] not in _CHANNELS:
        array = np.moveaxis(array, 0, 2)
    low, high = array.min(), array.max()
    # Resizing a picture of floats can overshoot 0 and 1 a little.
    is_unit = array.dtype.kind in "bf" and low > -0.25 and high < 1.25
    white = 1 if is_unit else 65535 if array.dtype == np.uint16 and high > 255 else 255
    if not (is_unit or 0 <= low <= high <= white):
        raise UnreadablePicture(
            f"its values run from {low:.3g} to {high:.3g}; give 0 to 255 or 0 to 1, not normalised ones"
        )
    if array.dtype != np.uint8:
        array = (array.astype(np.float32) * (255 / white)).round().clip(0, 255).astype(np.uint8)
    return array[..., 0] if array.ndim == 3 and array.shape[2] == 1 else array
