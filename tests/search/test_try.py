"""`c2c engines --try`."""

import json

from typer.testing import CliRunner

from c2c_hf import __version__
from c2c_hf.cli import app
from tests.download.support import picture
from tests.search.fakes import FAKES, KEY
from tests.support.server import Reply, serve


def tried(*arguments):
    return CliRunner().invoke(app, ["engines", "--try", *arguments])


def test_it_gives_the_share_of_links_that_decoded_and_why_the_rest_did_not(start):
    with serve({"/a": picture(1), "/b": picture(2), "/page": "<html>"}) as host:
        start("bing", FAKES["bing"].handler([f"{host.url}/{name}" for name in ("a", "b", "page", "gone")]))
        shown, as_json = (tried("bing", "--allow-private-hosts", *more) for more in ([], ["--json"]))
        guarded = tried("bing")
    assert shown.exit_code == 0
    assert all(text in shown.stdout for text in (__version__, "Python 3.", "2 of 4 (50%)", "HTTP 404 (1)"))
    (result,) = json.loads(as_json.stdout)
    assert {"name": "bing", "ok": True, "links": 4, "pictures": 2}.items() <= result.items() and result["message"]
    assert result["reasons"] == {"HTTP 404": 1, "not a picture in a known format": 1}
    assert guarded.exit_code == 1 and "0 of 4" in guarded.stdout and "--allow-private-hosts" in guarded.stdout


def test_a_failure_quotes_the_engine_and_shows_nothing_private(start, tmp_path):
    start("brave", lambda request: Reply({"message": f"{KEY} is not allowed from 192.0.2.7"}, 403))
    searxng = start("searxng", lambda request: 500)
    (tmp_path / "secret.csv").write_text("a,b\n1,2\n")
    done = tried("brave", "searxng", "folder:secret", f"table:{tmp_path}/secret.csv", "flickr=secret")
    shown = done.stdout + str(done.exception)
    assert done.exit_code == 1 and "*** is not allowed from ADDRESS" in shown
    assert not any(text in shown for text in (KEY, str(searxng.port), str(tmp_path), "secret"))
