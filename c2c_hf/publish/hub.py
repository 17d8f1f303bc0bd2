"""Sends repositories to the Hub and fetches them, and turns its refusals into one line."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path
from typing import TYPE_CHECKING, Any

from c2c_hf.core.messages import C2CError
from c2c_hf.core.network import is_hub_id, stop_telemetry
from c2c_hf.publish.files import Files

if TYPE_CHECKING:
    from huggingface_hub import HfApi


class PlanNeeded(C2CError):
    """The Hub answered 402."""


@dataclass
class Repository:
    """Open all the repositories of a push before creating any, so that a refusal leaves nothing behind."""

    kind: str  # model, dataset or space.
    name: str
    private: bool
    existing: list[str] | None = None  # Its files on the Hub; None if it is not there yet.
    was_private: bool = True
    static: bool = False  # A Space that is a page, and no Gradio app.

    @classmethod
    def open(cls, kind: str, name: str, private: bool) -> "Repository":
        from huggingface_hub.errors import HfHubHTTPError

        with _explained(kind, name):
            try:
                info: Any = _api().repo_info(name, repo_type=kind, revision="main")
            except HfHubHTTPError as error:
                if error.response.status_code in (401, 404):
                    return cls(kind, name, private)
                raise
        # Creating a repository that exists ignores `private`, so this push would be public in silence.
        if private and info.private is False:
            raise C2CError(
                f"The {kind} {name} exists and is public. Add --public to update it, or choose another name."
            )
        static = kind == "space" and info.sdk == "static"
        # "Protected" hides a Space's files and shows its page, and a static page hands the model to each visitor.
        if private and static and info.visibility == "protected":
            raise C2CError(
                f"The page of the Space {name} is open to everyone, and would give away the private model. "
                "Make that Space private on the Hub, or push without a Space."
            )
        return cls(kind, name, private, [file.rfilename for file in info.siblings or ()], bool(info.private), static)

    @property
    def url(self) -> str:
        return f"{_api().endpoint}/{'' if self.kind == 'model' else self.kind + 's/'}{self.name}"

    def create(self) -> None:
        if self.existing is None:
            sdk = ("static" if self.static else "gradio") if self.kind == "space" else None
            with _explained(self.kind, self.name):
                _api().create_repo(self.name, repo_type=self.kind, private=self.private, space_sdk=sdk, exist_ok=True)

    def upload(self, files: Files, replaces: Sequence[str]) -> None:
        """One commit, which also deletes what an earlier push left under the patterns in `replaces`."""
        from huggingface_hub import CommitOperationAdd, CommitOperationDelete

        stale = [name for name in self.existing or () if name not in files and any(fnmatch(name, p) for p in replaces)]
        operations: list[Any] = [
            *map(CommitOperationDelete, stale),
            *(CommitOperationAdd(*item) for item in files.items()),
        ]
        with _explained(self.kind, self.name):
            _api().create_commit(self.name, operations, repo_type=self.kind, commit_message="Publish with c2c-hf")
            if self.existing is not None and self.was_private and not self.private:
                _api().update_repo_settings(self.name, repo_type=self.kind, private=False)


def check_name(repo: str) -> None:
    from huggingface_hub.errors import HFValidationError
    from huggingface_hub.utils import validate_repo_id

    try:
        validate_repo_id(repo)
    except HFValidationError:
        pass
    else:
        if is_hub_id(repo):
            return
    raise C2CError(f"{repo!r} is not a name on the Hub. Write user/name, with letters, digits, '-', '_' and '.'.")


def check_push(repo: str) -> None:
    """Call before any work that ends in a push."""
    from huggingface_hub import get_token

    check_name(repo)
    if not get_token():
        raise C2CError("No Hugging Face token was found. Run `hf auth login`, or set HF_TOKEN to one that can write.")


def download_dataset(repo: str, patterns: Sequence[str]) -> Path:
    with _explained("dataset", repo):
        return Path(_api().snapshot_download(repo, repo_type="dataset", allow_patterns=list(patterns)))


def _api() -> "HfApi":
    from huggingface_hub import HfApi

    stop_telemetry()
    return HfApi()


@contextmanager
def _explained(kind: str, name: str) -> Iterator[None]:
    from huggingface_hub import errors

    try:
        yield
    except errors.RepositoryNotFoundError as error:
        raise C2CError(
            f"The Hub has no {kind} {name} that you may open. Check the name; if it is private, run `hf auth login`."
        ) from error
    except errors.HfHubHTTPError as error:
        status = error.response.status_code
        cause = (
            f"The Hub refused the {kind} {name} ({status}: {' '.join((error.server_message or 'no reason').split())})."
        )
        if status == 402:
            raise PlanNeeded(f"{cause} It needs a paid plan: see https://huggingface.co/pricing.") from error
        way_out = (
            f"Run `hf auth login` with a token that can write to {name}." if status in (401, 403) else "Try again."
        )
        raise C2CError(f"{cause} {way_out}") from error
    except (errors.HTTPError, errors.LocalEntryNotFoundError, ConnectionError) as error:
        raise C2CError(
            f"The Hub could not be reached for the {kind} {name} ({type(error).__name__}). "
            "Check the network, and that HF_HUB_OFFLINE is not set."
        ) from error
