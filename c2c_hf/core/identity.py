"""How this program names itself to servers."""

import os
import re

from c2c_hf import __version__

AGENT = "c2c-hf"


def contact() -> str:
    """The operator's address, fit for a header. Wikimedia asks for it."""
    return re.sub(r"[^ -~]|[()]", "", os.environ.get("C2C_CONTACT", "")).strip()


def user_agent() -> str:
    return f"{AGENT}/{__version__} ({contact() or 'collects pictures to train an image classifier'})"
