"""The static page that runs an exported model in the browser, and the copy of ONNX Runtime Web that it carries."""

import base64
import hashlib
import io
import os
import tarfile
from contextlib import suppress
from importlib import metadata
from pathlib import Path

from c2c_hf.core.files import atomic, unless_read_only
from c2c_hf.core.messages import C2CError
from c2c_hf.core.network import user_agent
from c2c_hf.embed.storage import shared_cache
from c2c_hf.publish.files import Files, files_in

PAGE = Path(__file__).with_name("page")
VERSION = "1.31.1"
PACKAGE = f"onnxruntime-web@{VERSION}"
ARCHIVE = f"onnxruntime-web-{VERSION}.tgz"
# From `npm view onnxruntime-web@VERSION dist.integrity`.
INTEGRITY = "sha512-5GeH+bWQ+HxM10z7erGlsWqryrwMbSvm/1tkIsKTT48g0fI19VXVVC435t4t7VsPdSQeS7NmuZPXrQ73k82URw=="
# A browser runs a module only if it comes as JavaScript, and many servers do not know ".mjs".
RUNTIME = {
    "package/dist/ort.wasm.min.mjs": "runtime/ort.js",
    "package/dist/ort-wasm-simd-threaded.mjs": "runtime/ort-wasm.js",
    "package/dist/ort-wasm-simd-threaded.wasm": "runtime/ort-wasm.wasm",
}
_NOTICES = ("LICENSE", "ThirdPartyNotices.txt")  # The npm package has neither, and the same project's wheel has both.
_REGISTRY = "https://registry.npmjs.org"


def page_files() -> Files:
    """All that the page needs beside model.onnx and config.json. The first call downloads the runtime (35 MB)."""
    files = files_in(PAGE)
    with tarfile.open(fileobj=io.BytesIO(_archive())) as archive:
        for member in archive:
            if member.name in RUNTIME and (file := archive.extractfile(member)):
                files[RUNTIME[member.name]] = file.read()
    wheel = Path(str(metadata.distribution("onnxruntime").locate_file("onnxruntime")))
    return files | {f"runtime/{name}": wheel / name for name in _NOTICES}


def _archive() -> bytes:
    """The npm package, from the shared cache, where a missing or damaged copy is downloaded again."""
    cached = shared_cache() / ARCHIVE
    with suppress(FileNotFoundError):
        if _is_genuine(data := cached.read_bytes()):
            return data

    import httpx

    registry = os.environ.get("npm_config_registry") or os.environ.get("NPM_CONFIG_REGISTRY") or _REGISTRY  # noqa: SIM112
    url = f"{registry.rstrip('/')}/onnxruntime-web/-/{ARCHIVE}"
    way_out = f"Try again, or put the file from `npm pack {PACKAGE}` in {cached.parent}."
    try:
        reply = httpx.get(url, headers={"User-Agent": user_agent()}, follow_redirects=True, timeout=30)
        data = reply.raise_for_status().content
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        cause = (
            f"HTTP {error.response.status_code}" if isinstance(error, httpx.HTTPStatusError) else type(error).__name__
        )
        raise C2CError(f"The page needs {PACKAGE}, which the npm registry did not give ({cause}). {way_out}") from error
    if not _is_genuine(data):
        raise C2CError(f"What the npm registry gave as {PACKAGE} does not have that version's checksum. {way_out}")
    with unless_read_only(), atomic(cached) as temporary:
        temporary.write_bytes(data)
    return data


def _is_genuine(data: bytes) -> bool:
    return f"sha512-{base64.b64encode(hashlib.sha512(data).digest()).decode()}" == INTEGRITY
