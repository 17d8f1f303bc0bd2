"""Links in, small pictures out: politely, within limits, and never twice."""

from c2c_hf.download.downloader import Downloader, banned, fetch_bytes
from c2c_hf.download.ledger import known_outcomes
from c2c_hf.download.records import Link, Outcome

__all__ = ["Downloader", "Link", "Outcome", "banned", "fetch_bytes", "known_outcomes"]
