from contextlib import ExitStack
from itertools import islice

import pytest

from c2c_hf.core.classlist import ClassSpec
from c2c_hf.search import Searcher, queries_for, source
from c2c_hf.search.engines import ENGINES
from c2c_hf.search.engines.base import WebEngine
from c2c_hf.search.web import Web
from tests.search.fakes import FAKES, KEY
from tests.support.server import serve


@pytest.fixture
def start(monkeypatch):
    """`start(fake's name, handler)` points that engine at a loopback server, with no waits, and returns the server."""
    monkeypatch.setattr(Web, "_turn", lambda self: 0)
    monkeypatch.setattr(source, "RETRY_WAITS", (0, 0))
    with ExitStack() as servers:
        stray = servers.enter_context(serve({}))
        for name, kind in ENGINES.items():
            if issubclass(kind, WebEngine):
                monkeypatch.setenv(f"C2C_{name.upper()}_URL", stray.url)

        def start(name, handler):
            fake, server = FAKES[name], servers.enter_context(serve(handler))
            monkeypatch.setenv("SEARXNG_URL" if name == "searxng" else f"C2C_{fake.engine.upper()}_URL", server.url)
            if fake.variable:
                monkeypatch.setenv(fake.variable, KEY)
            return server

        yield start
        assert not stray.requests


@pytest.fixture
def search(tmp_path):
    """One run: `search(engines, name)` returns the hits and the closed searcher."""

    def search(engines, name="red fox", limit=None, suffixes=(), top_k=None, **filters):
        with Searcher(engines, tmp_path / "cache", top_k=top_k) as searcher:
            return list(islice(searcher.hits(queries_for(ClassSpec(name, suffixes), **filters)), limit)), searcher

    return search
