"""Sets up `.venv` with the pinned packages, then runs the demo or every check.

python bootstrap.py demo [options of `c2c demo`]
python bootstrap.py test [options of pytest]
"""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
BIN = VENV / ("Scripts" if os.name == "nt" else "bin")
# Tests reach no network, so the default backbones (1.6 GB, once) go into the Hugging Face cache before them.
FETCH_BACKBONE = """
from c2c_hf.config import QUALITIES
from c2c_hf.embed.checkpoint import Checkpoint
for name in QUALITIES["normal"]:
    Checkpoint.find(name)
"""
# Likewise the runtime of the exported web page (35 MB, once) goes into `.venv`.
FETCH_WEB_RUNTIME = """
import os, shutil, subprocess
from c2c_hf.export.web import ARCHIVE, PACKAGE
if not os.path.exists(ARCHIVE):
    subprocess.run([shutil.which("npm") or "npm", "pack", "--loglevel=error", PACKAGE], check=True)
"""


def run(program: str, *arguments: str, cwd: Path | None = ROOT) -> None:
    if status := subprocess.run([str(BIN / program), *arguments], cwd=cwd).returncode:
        sys.exit(status)


def install(extras: str) -> None:
    pins = (ROOT / "constraints.txt").read_bytes() + (ROOT / "pyproject.toml").read_bytes()
    installed = VENV / f"installed{extras}-{hashlib.sha256(pins).hexdigest()[:12]}"
    if not installed.exists():
        venv.create(VENV, with_pip=True, symlinks=os.name != "nt")
        run("python", "-m", "pip", "install", "--constraint", "constraints.txt", "--editable", f".{extras}")
        installed.touch()


def main() -> None:
    job, *options = sys.argv[1:] or [""]
    if job not in ("demo", "test"):
        sys.exit(__doc__)
    install("[test]" if job == "test" else "")
    if job == "demo":
        run("c2c", "demo", *options, cwd=None)
        print(f"The command is {BIN / 'c2c'}; activate {VENV} to type it as c2c.")
    else:
        run("ruff", "check")
        run("ruff", "format", "--check")
        run("mypy")
        run("lint-imports")
        if subprocess.run([str(BIN / "python"), "-c", FETCH_BACKBONE], cwd=ROOT).returncode:
            print("WARNING: the default backbones could not be downloaded, so their tests cannot run.", flush=True)
        if subprocess.run([str(BIN / "python"), "-c", FETCH_WEB_RUNTIME], cwd=VENV).returncode:
            print("WARNING: npm did not fetch ONNX Runtime Web, so the web page's tests cannot run.", flush=True)
        run("pytest", "-q", "-rfEs", "--numprocesses=auto", "--maxprocesses=4", *options)


if __name__ == "__main__":
    main()
