"""A small Hub on loopback, enough for the real huggingface_hub, transformers and datasets clients.

with loopback_hub() as hub:  # Points this process at it; give subprocesses `os.environ | hub.environment`.
    hub.add("model", "user/name", folder)
"""

import base64
import hashlib
import json
import re
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote

import pytest
import yaml

from tests.support.server import Reply, serve

TOKEN = "hf_loopback"

_API = re.compile(
    r"/api/(?P<kind>model|dataset|space)s/(?P<name>[^/]+/[^/]+)(/(?P<verb>[^/]+)(/[^/]+/?(?P<path>.*))?)?"
)
_FILE = re.compile(r"/((?P<kind>dataset|space)s/)?(?P<name>[^/]+/[^/]+)/(?P<verb>resolve)/[^/]+/(?P<path>.+)")


@dataclass
class Repo:
    private: bool
    files: dict[str, bytes] = field(default_factory=dict)
    space: dict[str, str] = field(default_factory=dict)  # What the Hub says only of a Space: `sdk` and `visibility`.

    @property
    def sha(self):
        return _sha(repr({name: _sha(data) for name, data in self.files.items()}).encode())

    def save(self, folder):
        for name, data in self.files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(data)
        return folder

    def entries(self):
        files = [{"type": "file", "path": n, "size": len(data), "oid": _sha(data)} for n, data in self.files.items()]
        folders = sorted({parent.as_posix() for name in self.files for parent in Path(name).parents[:-1]})
        return files + [{"type": "directory", "path": name, "size": 0, "oid": self.sha} for name in folders]


class Hub:
    def __init__(self):
        self.repos: dict[tuple[str, str], Repo] = {}
        self.refuse: dict[str, int] = {}  # The status that refuses to create a kind of repository, or a Space's SDK.
        self.url, self.requests, self.environment = "", [], {}

    def add(self, kind, name, folder, private=False):
        files = {p.relative_to(folder).as_posix(): p.read_bytes() for p in Path(folder).rglob("*") if p.is_file()}
        self.repos[kind, name] = Repo(private, files)

    def __call__(self, request):
        trusted = request.headers.get("Authorization") == f"Bearer {TOKEN}"
        if request.method not in ("GET", "HEAD") and "paths-info" not in request.path and not trusted:
            return Reply({"error": "Invalid credentials"}, 403)
        if request.path == "/api/repos/create":
            return self._create(request.json())
        if request.path == "/api/validate-yaml":
            front = yaml.safe_load(request.json()["content"].split("---\n")[1])
            return {} if isinstance(front, dict) else Reply({"errors": [{"message": "no metadata"}]}, 400)
        route = _API.fullmatch(request.path) or _FILE.fullmatch(request.path)
        repo = route and self.repos.get((route["kind"] or "model", route["name"]))
        if not repo or (repo.private and not trusted):
            return Reply({"error": "Repository not found"}, 404, {"X-Error-Code": "RepoNotFound"})
        answer = self._read if request.method in ("GET", "HEAD") else self._write
        missing = Reply({"error": "Entry not found"}, 404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": repo.sha})
        reply = answer(request, repo, route)
        return missing if reply is None else reply

    def _create(self, asked):
        kind, name = asked.get("type", "model"), f"{asked['organization']}/{asked['name']}"
        if refusal := self.refuse.get(kind) or self.refuse.get(asked.get("sdk")):
            return Reply({"error": "Not with this account"}, refusal)
        space = {"sdk": asked["sdk"], "visibility": asked.get("visibility")} if kind == "space" else {}
        status = 409 if (kind, name) in self.repos else 200
        self.repos.setdefault((kind, name), Repo(asked.get("visibility") == "private", space=space))
        return Reply({"url": f"{self.url}/{'' if kind == 'model' else kind + 's/'}{name}"}, status)

    def _read(self, request, repo, route):
        path = unquote(route["path"] or "")
        if route["verb"] in (None, "revision"):
            siblings = [{"rfilename": name} for name in repo.files]
            return {"id": route["name"], "sha": repo.sha, "private": repo.private, "siblings": siblings, **repo.space}
        if route["verb"] == "tree":
            deep = request.query.get("recursive", "").lower() == "true"
            below = [entry for entry in repo.entries() if Path(path) in Path(entry["path"]).parents]
            return [e for e in below if deep or Path(e["path"]).parent == Path(path)] if below or not path else None
        if route["verb"] == "resolve" and path in repo.files:
            data = repo.files[path]
            headers = {"ETag": f'"{_sha(data)}"', "X-Repo-Commit": repo.sha}
            if part := re.fullmatch(r"bytes=(\d+)-(\d+)", request.headers.get("Range", "")):
                return Reply(data[int(part[1]) : int(part[2]) + 1], 206, headers)
            return Reply(data, 200, headers)
        return None

    def _write(self, request, repo, route):
        if route["verb"] == "preupload":
            paths = [file["path"] for file in request.json()["files"]]
            return {"files": [{"path": path, "uploadMode": "regular", "shouldIgnore": False} for path in paths]}
        if route["verb"] == "paths-info":
            return [entry for entry in repo.entries() if entry["path"] in unquote(request.body.decode())]
        if route["verb"] == "settings":
            repo.private = request.json()["visibility"] == "private"
            return {}
        if route["verb"] == "commit":
            for line in map(json.loads, request.body.splitlines()):
                if line["key"] == "file":
                    repo.files[line["value"]["path"]] = base64.b64decode(line["value"]["content"])
                elif line["key"] == "deletedFile":
                    del repo.files[line["value"]["path"]]
            return {"commitUrl": f"{self.url}/{route['name']}/commit/{repo.sha}", "commitOid": repo.sha}
        return None


@contextmanager
def loopback_hub():
    """The clients read their endpoint on import, so their constants are patched too."""
    from datasets import config
    from huggingface_hub import constants, hf_api

    hub = Hub()
    with serve(hub) as server, pytest.MonkeyPatch.context() as patch, tempfile.TemporaryDirectory() as cache:
        hub.url, hub.requests = server.url, server.requests
        hub.environment = {"HF_ENDPOINT": hub.url, "HF_TOKEN": TOKEN, "HF_HUB_OFFLINE": "0", "HF_HUB_CACHE": cache}
        for name, value in hub.environment.items():
            patch.setenv(name, value)
        patch.setattr(constants, "ENDPOINT", hub.url)
        patch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", hub.url + "/{repo_id}/resolve/{revision}/{filename}")
        patch.setattr(constants, "HF_HUB_OFFLINE", False)
        patch.setattr(constants, "HF_HUB_CACHE", cache)
        patch.setattr(hf_api.api, "endpoint", hub.url)
        patch.setattr(config, "HF_ENDPOINT", hub.url)
        patch.setattr(config, "HUB_DATASETS_URL", hub.url + "/datasets/{repo_id}/resolve/{revision}/{path}")
        patch.setattr(config, "HF_HUB_OFFLINE", False)
        yield hub


def _sha(data):
    return hashlib.sha1(data).hexdigest()
