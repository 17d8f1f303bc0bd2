import importlib.util
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from c2c_hf.core.messages import C2CError
from c2c_hf.download import Downloader, Link
from c2c_hf.download.records import Job
from c2c_hf.download.shards import dealt

# A network with loopback alone, and a process tree that ends with its first process.
ISOLATED = ["unshare", "--map-root-user", "--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
# Ray looks up names; with an empty resolv.conf those questions stay on loopback too.
WITH_LOOPBACK = ["sh", "-c", 'ip link set lo up && mount --bind /dev/null /etc/resolv.conf && exec "$@"', "sh"]


def test_missing_ray_is_named_before_any_work(monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(C2CError, match=r"c2c-hf\[ray\]"):
        Downloader(Path("project"), ray=True)


@given(st.lists(st.integers(0, 5), min_size=1, max_size=60), st.integers(1, 8))
def test_tasks_get_even_shares_of_the_links(hosts, most):
    jobs = [Job(Link(f"http://host-{host}/{number}")) for number, host in enumerate(hosts)]
    shares = dealt(jobs, most)
    assert Counter(job for share in shares for job in share) == Counter(jobs)
    assert len(shares) <= most and all(0 < len(share) < 2 * -(-len(jobs) // most) for share in shares)


def test_limits_hold_on_two_workers_and_nothing_is_lost_when_one_is_killed(small_backbone):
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
        command = [*ISOLATED, *WITH_LOOPBACK, sys.executable, "-m", "tests.download.on_ray", small_backbone]
        run = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=400)
    assert run.returncode == 0, run.stdout[-2000:] + run.stderr[-4000:]
