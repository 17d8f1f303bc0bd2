"""How the package meets servers: the name that it gives, the form of a Hub id, and sending no telemetry."""

import os
import re

from c2c_hf import __version__

AGENT = "c2c-hf"
_ID = re.compile(r"(\w[\w.-]{0,95}/)?\w[\w.-]{0,95}", re.ASCII)


def is_hub_id(text: str, *, bare: bool = False) -> bool:
    """Whether it is spelt `user/name`. With `bare` the user may be missing, as in the Hub's oldest ids."""
    return bool(_ID.fullmatch(text)) and ".." not in text and (bare or "/" in text)


def stop_telemetry() -> None:
    """Call before any request. The environment variable comes too late in a program that has imported the library."""
    from huggingface_hub import constants

    constants.HF_HUB_DISABLE_TELEMETRY = True


def contact() -> str:
    """The operator's address, fit for a header. Wikimedia asks for it."""
    return re.sub(r"[^ -~]|[()]", "", os.environ.get("C2C_CONTACT", "")).strip()


def user_agent() -> str:
    return f"{AGENT}/{__version__} ({contact() or 'collects pictures to train an image classifier'})"
