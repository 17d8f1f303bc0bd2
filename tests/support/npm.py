"""An npm registry on loopback, which holds the real ONNX Runtime Web."""

import os
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from c2c_hf.export import web
from tests.support.server import serve

ARCHIVE_PATH = f"/onnxruntime-web/-/{web.ARCHIVE}"


@contextmanager
def loopback_registry():
    archive = Path(sys.prefix, web.ARCHIVE)
    if not archive.exists():
        missing = f"no {archive}, which `python bootstrap.py test` fetches with npm"
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(missing)
    with serve({ARCHIVE_PATH: archive.read_bytes()}) as registry, pytest.MonkeyPatch.context() as patch:
        patch.setenv("npm_config_registry", registry.url)
        yield
