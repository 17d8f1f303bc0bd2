import importlib.util
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from c2c_hf.core.messages import C2CError
from c2c_hf.download import Downloader

# A network with loopback alone, and a process tree that ends with its first process.
ISOLATED = ["unshare", "--map-root-user", "--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
# Ray looks up names; with an empty resolv.conf those questions stay on loopback too.
WITH_LOOPBACK = ["sh", "-c", 'ip link set lo up && mount --bind /dev/null /etc/resolv.conf && exec "$@"', "sh"]


def test_missing_ray_is_named_before_any_work(monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(C2CError, match=r"c2c-hf\[ray\]"):
        Downloader(Path("project"), ray=True)


def test_guards_and_host_limits_hold_on_a_head_and_a_worker():
    if importlib.util.find_spec("ray") is None:
        pytest.skip("Ray is not installed")
    if not shutil.which("unshare") or subprocess.run([*ISOLATED, *WITH_LOOPBACK, "true"]).returncode:
        pytest.skip("network namespaces are not available")
    with tempfile.TemporaryDirectory() as home:  # Short, for the sake of Ray's socket paths.
        # Without this file Ray asks cloud metadata services where it runs, even with usage statistics off.
        Path(home, "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        environment = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")} | {
            "HOME": home,
            "RAY_TMPDIR": home,
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # On any system: do not look for an outward address.
            "PYTHONPATH": str(Path(__file__).parents[2]),
        }
        command = [*ISOLATED, *WITH_LOOPBACK, sys.executable, "-m", "tests.download.on_ray"]
        run = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=400)
    assert run.returncode == 0, run.stdout[-2000:] + run.stderr[-4000:]
