"""When a project's head file may run: only once this user has named that very code for that very project.

A project folder may come from someone else, so the permission is kept outside it, in the user's cache.
"""

from hashlib import sha256
from pathlib import Path

from c2c_hf.config import is_head_file
from c2c_hf.core import advice
from c2c_hf.core.messages import C2CError
from c2c_hf.embed.storage import key_of, shared_cache
from c2c_hf.project.folder import Folder
from c2c_hf.train.heads.from_file import read_head, register_head


def load_head(folder: Folder, head: str, *, just_named: bool = False) -> str | None:
    """Make a head file usable under the name `head`, and return the hash of its code. None for a built-in head."""
    if not is_head_file(head):
        return None
    path = Path(head)
    source = read_head(path) if just_named or path.is_file() else b""
    digest = sha256(source).hexdigest()
    permission = shared_cache() / "allowed-heads" / key_of(str(folder.root.resolve()), head, digest)
    if not (just_named or (source and permission.exists())):
        raise C2CError(
            f"This project's head is the Python file {head}, which was not run: it is missing, it has changed, or "
            f"you never named it for this project. {advice.NAME_HEAD.opening}."
        )
    register_head(head, path, source)
    permission.parent.mkdir(parents=True, exist_ok=True)
    permission.touch()
    return digest
