"""Names in, links out."""

from c2c_hf.search.queries import queries_for
from c2c_hf.search.records import Hit, Query
from c2c_hf.search.searcher import Searcher
from c2c_hf.search.specs import resolve_engines
from c2c_hf.search.status import engine_status, notices, try_engine

__all__ = ["Hit", "Query", "Searcher", "engine_status", "notices", "queries_for", "resolve_engines", "try_engine"]
