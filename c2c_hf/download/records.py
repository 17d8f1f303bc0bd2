"""What goes into the download stage, and what comes out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol

import numpy as np

# docs/downloads.md explains each. The last three are set after the download: the picture failed the content check,
# is not the one that a dataset published, or its stored copy has gone.
Status = Literal[
    "ok", "embedded", "dead", "passing", "opted-out", "refused", "unreadable", "withdrawn",
    "explicit", "changed", "lost",
]  # fmt: skip
Embed = Callable[[bytes], Sequence[np.ndarray]]  # From a small JPEG to a vector for each backbone.


@dataclass(frozen=True, slots=True)
class Link:
    url: str
    thumbnail: str | None = None
    sha256: str | None = None  # Of the picture that is expected. Other sizes are tried until one has it.
    copy: bool = True  # Otherwise its features are enough, and a worker that embeds it sends nothing else.


@dataclass(frozen=True, slots=True)
class Outcome:
    url: str
    status: Status
    reason: str = ""  # Never holds a host or a server's words: reasons are counted, and printed on cards.
    picture: str | None = None  # The hash. The downloader's store has a copy, unless it was only `embedded`.
    from_thumbnail: bool = False
    thumbnail: str | None = None  # Where the picture came from, if `from_thumbnail`.
    lost_picture: str | None = None  # The hash that a `lost` link gave, so that the same size is fetched again.

    @property
    def is_web(self) -> bool:
        """Otherwise `url` is the path of a local file."""
        return self.url.lower().startswith(("http://", "https://"))


class Job(NamedTuple):
    link: Link
    earlier: Outcome | None = None  # Set for a link that once gave a picture.


class Result(NamedTuple):
    outcome: Outcome
    jpeg: bytes | None = None
    vectors: Sequence[np.ndarray] = ()


class FeatureSink(Protocol):
    """Where the features that workers compute are kept. Pictures are named by their hashes."""

    @property
    def embedder(self) -> Embed | None:
        """What workers run. None if they should not embed."""

    def add(self, picture: str, vectors: Sequence[np.ndarray]) -> None: ...
    def flush(self) -> None: ...
    def lacks(self, pictures: Sequence[str]) -> np.ndarray: ...


class Failure(Exception):
    """Why a URL gave no bytes."""

    def __init__(
        self, status: Status, reason: str, *, retry: bool = False, gone: bool = False, unreachable: bool = False
    ) -> None:
        super().__init__(reason)
        self.status: Status = status
        self.reason = reason
        self.retry = retry  # Asking again at once may help.
        self.gone = gone  # The host itself says that the picture is no longer there.
        self.unreachable = unreachable  # No connection was made.
