"""Keeps every test on this machine, and out of the user's caches."""

import ipaddress
import os
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

# Where huggingface_hub keeps the user's downloads. Importing it to ask would fix its settings too early.
_USER_CACHE = Path(os.environ.get("XDG_CACHE_HOME", "~/.cache"), "huggingface")
_USER_HUB = os.environ.pop("HF_HUB_CACHE", None) or Path(os.environ.get("HF_HOME", _USER_CACHE), "hub")
os.environ.setdefault("TESTS_USER_HUB_CACHE", str(Path(_USER_HUB).expanduser().absolute()))

# Libraries read these on import, and subprocesses inherit them.
_HOME = tempfile.TemporaryDirectory(prefix="c2c-tests-", ignore_cleanup_errors=True)
for _name in list(os.environ):
    if _name.lower().endswith("_proxy") or _name.startswith(("C2C_", "FLICKR_", "SERP", "BRAVE_", "SEARXNG_")):
        del os.environ[_name]
os.environ.update(
    HF_HOME=_HOME.name,
    HF_HUB_OFFLINE="1",
    HF_HUB_DISABLE_TELEMETRY="1",
    HF_HUB_DISABLE_XET="1",
    HF_UPDATE_DOWNLOAD_COUNTS="0",
    OMP_NUM_THREADS="1",
    ORT_DISABLE_TELEMETRY="1",
)

settings.register_profile("quick", max_examples=40, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


def _loopback_only(event, args):
    if event == "socket.getaddrinfo":
        host = args[0]
    elif event == "socket.connect" and isinstance(args[1], tuple):
        host = args[1][0]
    else:
        return
    host = host.decode() if isinstance(host, bytes) else host
    if host in (None, "", "localhost"):
        return
    try:
        if ipaddress.ip_address(host).is_loopback:
            return
    except ValueError:
        pass
    raise OSError(f"tests reach loopback only, not {host}")


sys.addaudithook(_loopback_only)


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def small_backbone(tmp_path_factory):
    from tests.support.models import tiny_dinov2

    return str(tiny_dinov2(tmp_path_factory.mktemp("backbone")))


@pytest.fixture
def colours():
    from tests.support.web import colour_web

    with colour_web() as server:
        yield server
