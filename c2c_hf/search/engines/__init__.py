"""To add an engine, write one file and add one line here."""

from c2c_hf.search.engines.base import Engine
from c2c_hf.search.engines.folder import Folder
from c2c_hf.search.engines.searxng import Searxng
from c2c_hf.search.engines.table import Table

ENGINES: dict[str, type[Engine]] = {
    "searxng": Searxng,
    "folder": Folder,
    "table": Table,
}
DEFAULT_ENGINES = ("duckduckgo", "bing", "openverse")
