"""To add an engine, write one file and add one line here."""

from c2c_hf.search.engines.base import Engine
from c2c_hf.search.engines.bing import Bing
from c2c_hf.search.engines.brave import Brave
from c2c_hf.search.engines.commons import Commons
from c2c_hf.search.engines.duckduckgo import DuckDuckGo
from c2c_hf.search.engines.flickr import Flickr
from c2c_hf.search.engines.folder import Folder
from c2c_hf.search.engines.google import Google
from c2c_hf.search.engines.inaturalist import INaturalist
from c2c_hf.search.engines.openverse import Openverse
from c2c_hf.search.engines.searxng import Searxng
from c2c_hf.search.engines.table import Table

ENGINES: dict[str, type[Engine]] = {
    "bing": Bing,
    "openverse": Openverse,
    "flickr": Flickr,
    "google": Google,
    "brave": Brave,
    "searxng": Searxng,
    "duckduckgo": DuckDuckGo,
    "commons": Commons,
    "inaturalist": INaturalist,
    "folder": Folder,
    "table": Table,
}
DEFAULT_ENGINES = ("bing", "openverse")
