"""What every use of the Hugging Face Hub shares: the form of an id, and sending no telemetry."""

import re
from typing import TYPE_CHECKING

from c2c_hf.core.errors import C2CError

if TYPE_CHECKING:
    import datasets

_ID = re.compile(r"(\w[\w.-]{0,95}/)?\w[\w.-]{0,95}", re.ASCII)


def is_hub_id(text: str, *, bare: bool = False) -> bool:
    """Whether it is spelt `user/name`. With `bare` the user may be missing, as in the Hub's oldest ids."""
    return bool(_ID.fullmatch(text)) and ".." not in text and (bare or "/" in text)


def stop_telemetry() -> None:
    """Call before any request. The environment variable comes too late in a program that has imported the library."""
    from huggingface_hub import constants

    constants.HF_HUB_DISABLE_TELEMETRY = True


def load_splits(source: str) -> "datasets.DatasetDict":
    """`load_dataset` of a folder or Hub id."""
    import datasets
    from huggingface_hub.errors import HTTPError

    stop_telemetry()
    datasets.config.HF_UPDATE_DOWNLOAD_COUNTS = False  # Otherwise each load is reported to a counter.
    try:
        return datasets.load_dataset(source)
    except (datasets.exceptions.DatasetsError, HTTPError, OSError, ValueError, RuntimeError) as error:
        cause = str(error).partition("\n")[0]
        raise C2CError(f"Cannot load the dataset {source} ({cause}); check its name and the network.") from error
