"""Names in, links out."""

from c2c_hf.search.queries import queries_for
from c2c_hf.search.records import Hit, Query
from c2c_hf.search.searcher import Searcher, try_engine
from c2c_hf.search.specs import engine_status, notices, resolve_engines

__all__ = ["Hit", "Query", "Searcher", "engine_status", "notices", "queries_for", "resolve_engines", "try_engine"]
