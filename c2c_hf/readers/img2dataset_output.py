"""Reads what the `img2dataset` command writes in its `files`, `webdataset` and `parquet` formats.

Each shard has a table `00000.parquet` with a row for each link, and `00000_stats.json` once it is finished. Its
pictures are in the folder `00000`, in `00000.tar`, or in a column of that table.
"""

import io
import re
import tarfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

import numpy as np
from PIL import ExifTags, Image

from c2c_hf.core.decoding import identify
from c2c_hf.core.pictures import MAX_PIXELS, Picture, UnreadablePicture
from c2c_hf.readers.tables import Row

COLUMNS = ("key", "status", "sha256", "original_width", "original_height", "exif")
_ENDINGS = ("jpg", "png", "webp")
_JPEG_BLOCK = 16  # Compression blurs a border this far from the picture's edge.
# img2dataset drops the EXIF orientation without applying it, and notes it in the words of the exifread library.
_UPRIGHT = {
    "Mirrored horizontal": Image.Transpose.FLIP_LEFT_RIGHT,
    "Rotated 180": Image.Transpose.ROTATE_180,
    "Mirrored vertical": Image.Transpose.FLIP_TOP_BOTTOM,
    "Mirrored horizontal then rotated 90 CCW": Image.Transpose.TRANSPOSE,
    "Rotated 90 CW": Image.Transpose.ROTATE_270,
    "Mirrored horizontal then rotated 90 CW": Image.Transpose.TRANSVERSE,
    "Rotated 90 CCW": Image.Transpose.ROTATE_90,
}


@dataclass(frozen=True)
class SavedPicture:
    shard: Path  # Its table.
    key: str
    hash: str | None  # SHA-256 of the bytes that were downloaded, before they were resized.
    original_size: tuple[int, int] | None
    orientation: str

    @classmethod
    def of(cls, row: Row) -> Self:
        """From a row that `successes` gave."""
        sides = row["original_width"], row["original_height"]
        size = (int(sides[0]), int(sides[1])) if all(re.fullmatch(r"[1-9]\d{0,8}", side) for side in sides) else None
        hash = row["sha256"] if re.fullmatch(r"[0-9a-f]{64}", row["sha256"]) else None
        return cls(Path(row["shard"]), row["key"], hash, size, row["exif"])

    def read(self) -> bytes:
        """The picture upright and without img2dataset's border. Raises UnreadablePicture."""
        import pyarrow as pa

        try:
            data = _reader(self.shard, self.shard.stat().st_mtime_ns)(self.key)
        except (OSError, KeyError, tarfile.TarError, pa.ArrowException):
            raise UnreadablePicture("missing from the output of img2dataset") from None
        saved = Picture.of(data).open()
        image = _without_border(saved, self.original_size) if self.original_size else saved
        if self.orientation in _UPRIGHT:
            with identify(data, MAX_PIXELS) as header:  # With --skip_reencode the tag is still there, and was applied.
                if ExifTags.Base.Orientation not in header.getexif():
                    image = image.transpose(_UPRIGHT[self.orientation])
        if image is saved:
            return data
        output = io.BytesIO()
        image.save(output, "BMP")
        return output.getvalue()


def find_shards(folder: Path) -> tuple[list[Path], int]:
    """The tables of the finished shards, and how many are unfinished. None of either for any other folder."""
    tables = sorted(path for path in folder.glob("*.parquet") if path.stem.isdecimal())
    finished = [path for path in tables if path.with_name(f"{path.stem}_stats.json").is_file()]
    return finished, len(tables) - len(finished) if finished else 0


def has_pictures(shard: Path) -> bool:
    """Not so after `--output_format tfrecord`, or where only the tables were copied."""
    import pyarrow.parquet as pq

    return shard.with_suffix("").is_dir() or shard.with_suffix(".tar").is_file() or bool(_column(pq.read_schema(shard)))


def successes(batch: Any, shard: Path) -> Any:
    """The rows of a pyarrow table that gave a picture. They gain `shard`, and `exif` is cut down to the orientation."""
    import pyarrow as pa
    import pyarrow.compute as pc

    batch = batch.filter(pc.and_(pc.equal(batch["status"], "success"), pc.ascii_is_decimal(batch["key"])))
    found = pc.extract_regex(batch["exif"], r'"Image Orientation": "(?P<words>[^"]*)"')
    batch = batch.drop_columns("exif").append_column("exif", pc.struct_field(found, "words").fill_null(""))
    return batch.append_column("shard", pa.repeat(str(shard), batch.num_rows))


@lru_cache(maxsize=128)
def _reader(shard: Path, modified: int) -> Callable[[str], bytes]:
    """Gives a picture's bytes by its key. `modified` keeps a shard that was written again out of the cache."""
    folder, archive = shard.with_suffix(""), shard.with_suffix(".tar")
    if folder.is_dir():
        files = {path.stem: path.name for path in folder.iterdir() if path.suffix[1:] in _ENDINGS}
        return lambda key: (folder / files[key]).read_bytes()
    return _tar_reader(archive) if archive.is_file() else _parquet_reader(shard)


def _tar_reader(archive: Path) -> Callable[[str], bytes]:
    with tarfile.open(archive, "r:") as tar:
        pictures = (member for member in tar if member.name.endswith(_ENDINGS))
        places = {member.name.partition(".")[0]: (member.offset_data, member.size) for member in pictures}

    def read(key: str) -> bytes:
        start, size = places[key]
        with archive.open("rb") as file:
            file.seek(start)
            return file.read(size)

    return read


def _parquet_reader(shard: Path) -> Callable[[str], bytes]:
    import pyarrow.parquet as pq

    with pq.ParquetFile(shard) as file:
        column = _column(file.schema_arrow)
        groups = (file.read_row_group(group, ["key"])["key"].to_pylist() for group in range(file.num_row_groups))
        places = {key: (group, row) for group, keys in enumerate(groups) for row, key in enumerate(keys)}

    def read(key: str) -> bytes:
        group, row = places[key]
        with pq.ParquetFile(shard) as file:
            return file.read_row_group(group, [column])[column][row].as_py() or b""

    return read


def _column(schema: Any) -> str:
    return next((name for name in _ENDINGS if name in schema.names), "")


def _without_border(image: Image.Image, original_size: tuple[int, int]) -> Image.Image:
    """By default img2dataset pads each picture to a square, which would mark these pictures out from all others.

    `--resize_mode center_crop` gives squares too, so the place of the border must also be of one colour.
    """
    side = image.width
    width, height = (max(1, round(each * side / max(original_size))) for each in original_size)
    margin = (side - min(width, height)) // 2
    if image.height != side or not margin:
        return image
    rows = np.asarray(image.convert("L"), float)
    rows = rows if height < width else rows.T
    depth = max(margin - _JPEG_BLOCK, 1)
    border = np.vstack([rows[:depth], rows[-depth:]])
    if min(border.mean(), 255 - border.mean()) > 12:  # White, or black with some versions of albumentations.
        return image
    left, top = (side - width) // 2, (side - height) // 2
    return image.crop((left, top, left + width, top + height))
