import io

import datasets
import numpy as np
import pytest
import torch
from PIL import Image

from c2c_hf.core.messages import C2CError
from c2c_hf.model.inputs import expand, to_picture
from c2c_hf.readers.labelled import read_labelled

PIXELS = np.random.default_rng(0).integers(0, 256, (3, 9, 7, 3), np.uint8)


def pixels(images):
    return np.array([to_picture(image, allow_private_hosts=False).open() for _, image in expand(images)])


def png(array):
    Image.fromarray(array).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def dataset(column="image"):
    features = datasets.Features({column: datasets.Image(), "label": datasets.ClassLabel(names=["cat", "dog"])})
    return datasets.Dataset.from_dict({column: list(map(png, PIXELS)), "label": [1, 0, 0]}, features)


@pytest.mark.parametrize(
    "form",
    [
        lambda x: x,
        lambda x: x / 255,
        lambda x: x.astype(np.float32),
        lambda x: x.astype(np.int64),
        lambda x: x.astype(np.uint16) * 257,
        lambda x: np.concatenate([x, np.full_like(x[..., :1], 255)], axis=-1),
        lambda x: (torch.tensor(x).movedim(-1, -3) / 255).requires_grad_(),
    ],
)
def test_an_array_is_one_picture_and_a_stack_is_several(form):
    assert np.array_equal(pixels(form(PIXELS[0])), PIXELS[:1])
    assert np.array_equal(pixels(form(PIXELS)), PIXELS) and np.array_equal(pixels(list(form(PIXELS))), PIXELS)


def test_grey_arrays():
    grey = PIXELS[:2, :, :, 0]
    assert np.array_equal(pixels(grey)[..., 1], grey) and np.array_equal(pixels(grey[..., None])[..., 1], grey)
    assert np.array_equal(pixels(grey[0])[..., 1], grey[:1])


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        ((PIXELS[0] - 128.0) / 64, "not normalised"),
        (np.full((5, 5), np.nan), "values run from nan"),
        (np.zeros((0, 5, 3)), "is no picture"),
        (np.full((5, 5), "a"), "is no picture"),
    ],
)
def test_an_array_that_is_no_picture_gets_one_error(array, cause):
    ((_, image),) = expand(array)
    with pytest.raises(C2CError, match=cause):
        to_picture(image, allow_private_hosts=False)


@pytest.mark.parametrize(
    "form", [lambda d: d, lambda d: d.with_format("torch"), lambda d: d.to_iterable_dataset(), lambda d: d["photo"]]
)
def test_a_dataset_gives_its_rows_in_its_own_order(form):
    assert np.array_equal(pixels(form(dataset("photo").select([2, 0]))), PIXELS[[2, 0]])


def test_a_dataset_s_row_and_what_names_no_picture():
    assert np.array_equal(pixels(dataset()[1]), PIXELS[1:2])
    with pytest.raises(C2CError, match="splits train"):
        pixels(datasets.DatasetDict(train=dataset()))
    with pytest.raises(C2CError, match="no one column of pictures among label"):
        pixels(dataset().remove_columns("image"))


def test_labelled_pictures_in_every_form(tmp_path):
    (tmp_path / "cats").mkdir()
    (tmp_path / "cats" / "a.png").write_bytes(png(PIXELS[1]))
    for given in (
        dataset("photo"),
        datasets.DatasetDict(train=dataset().select([0]), test=dataset().select([2, 1, 0]).select([2, 1, 0])),
        datasets.Dataset.from_dict({"image": PIXELS, "label": ["dog", "cat", "cat"]}),
        {"dog": PIXELS[0], "cat": ["cats", Image.fromarray(PIXELS[2])]},
        zip(PIXELS, np.array(["dog", "cat", "cat"]), strict=True),
    ):
        read = read_labelled(given)
        assert np.array_equal([picture.open() for picture in read.pictures], PIXELS)
        assert (read.names, read.origins[2], read.unreadable) == (["dog", "cat", "cat"], "image 2", [])
    assert read_labelled({"cat": [7, "gone.png", PIXELS[0]]}).unreadable == [
        "image 0: a picture is a path, bytes, a PIL image or an array, not int",
        "gone.png: No such file or directory",
    ]
    with pytest.raises(C2CError, match=r"\(picture, class\) pairs"):
        read_labelled(PIXELS)
