"""Connections go to this test's own loopback servers only; other ranges are a pure check."""

import socket
import ssl

import pytest

from c2c_hf.core.messages import C2CError
from c2c_hf.download import Link, connections
from tests.download.support import download, picture, pictures, statuses
from tests.support.server import Reply, serve

PRIVATE = """127.0.0.1 127.8.9.1 0.0.0.0 10.1.2.3 172.16.0.1 192.168.1.1 169.254.1.1 100.64.0.1 198.18.0.1 224.0.0.1
255.255.255.255 :: ::1 fe80::1 fc00::1 fec0::1 ff02::1 ::ffff:10.0.0.1 ::10.0.0.1 64:ff9b::a00:1 2002:a00:1::"""


@pytest.mark.parametrize("address", PRIVATE.split())
def test_private_ranges(address):
    assert not connections.is_public(address)


@pytest.mark.parametrize("address", ["93.184.216.34", "2606:2800::1", "::ffff:93.184.216.34", "64:ff9b::5db8:d822"])
def test_public_ranges(address):
    assert connections.is_public(address)


@pytest.fixture
def outside(monkeypatch):
    """A second loopback address, which plays the public web."""
    try:
        socket.create_server(("127.0.0.2", 0)).close()
    except OSError:
        pytest.skip("this system has one loopback address")
    monkeypatch.setattr(connections, "is_public", "127.0.0.2".__eq__)
    return "127.0.0.2"


def test_a_refusal_names_the_option_and_does_not_outlast_it():
    with serve(pictures) as server:
        links = [f"http://{host}:{server.port}/a" for host in ("127.0.0.1", "localhost")]
        for outcome in download(*links, allow_private_hosts=False):
            assert outcome.status == "refused" and "--allow-private-hosts" in outcome.reason
        assert server.requests == []
        assert statuses(*links) == ["ok", "ok"]


def test_the_guard_holds_for_redirects_robots_files_and_thumbnails(outside):
    with serve(pictures) as inside:
        inward = Reply(status=302, headers={"Location": f"{inside.url}/a"})
        with serve({"/ok": picture(), "/in": inward, "/robots.txt": inward}, outside) as site:
            links = f"{site.url}/ok", f"{site.url}/in", Link(f"{site.url}/dead", f"{inside.url}/t")
            assert statuses(*links, allow_private_hosts=False) == ["ok", "refused", "dead"]
    assert inside.requests == []


def test_each_connection_goes_to_the_address_that_was_checked(outside, monkeypatch):
    answers = [[outside], ["127.0.0.1"]]
    monkeypatch.setattr(connections, "resolve", lambda host: answers.pop(0))
    with serve({"/robots.txt": Reply(iter([b""])), "/a": picture()}, outside) as site:
        assert statuses(f"http://changes.test:{site.port}/a", allow_private_hosts=False) == ["refused"]
    assert site.paths == ["/robots.txt"]


def test_behind_a_proxy_the_link_is_checked_and_not_the_proxy(monkeypatch):
    def resolve(host):
        if host == "127.0.0.1" or host == "inside.test":
            return ["127.0.0.1"]
        raise socket.gaierror

    monkeypatch.setattr(connections, "resolve", resolve)
    with serve(pictures) as proxy:
        monkeypatch.setenv("http_proxy", f"http://me:p%40ss@127.0.0.1:{proxy.port}")
        links = [f"http://{host}/a" for host in ("web.test", "inside.test", "app.localhost", f"127.0.0.1:{proxy.port}")]
        assert statuses(*links, allow_private_hosts=False) == ["ok", "refused", "refused", "refused"]
    assert [request.target for request in proxy.requests] == ["http://web.test/robots.txt", "http://web.test/a"]
    assert proxy.requests[0].headers["Proxy-Authorization"] == "Basic bWU6cEBzcw=="


def test_no_proxy_is_honoured_and_still_guarded(monkeypatch):
    with serve(pictures) as proxy, serve(pictures) as site:
        monkeypatch.setenv("all_proxy", proxy.url)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        assert statuses(f"{site.url}/a", allow_private_hosts=False) == ["refused"]
        assert statuses(f"{site.url}/a") == ["ok"]
    assert proxy.requests == []


def test_an_unusable_proxy_is_named_without_its_password(monkeypatch):
    with serve(pictures) as site:
        monkeypatch.setenv("all_proxy", f"socks5://me:secret@127.0.0.1:{site.port}")
        with pytest.raises(C2CError, match="ALL_PROXY") as error:
            download(f"{site.url}/a")
    assert "secret" not in str(error.value)


def test_https_checks_the_certificate_against_the_name_in_the_link(monkeypatch):
    authority = pytest.importorskip("trustme").CA()
    server_side, client_side = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH), ssl.create_default_context()
    authority.issue_cert("localhost").configure_cert(server_side)
    authority.configure_trust(client_side)
    with serve(pictures) as site:
        site.socket = server_side.wrap_socket(site.socket, server_side=True)
        by_name, by_address = (f"https://{host}:{site.port}/a" for host in ("localhost", "127.0.0.1"))
        assert download(by_name)[0].reason == "TLS failed"
        monkeypatch.setattr(connections, "_tls", lambda: client_side)
        assert statuses(by_name, allow_private_hosts=False) == ["refused"]
        assert statuses(by_name, by_address) == ["ok", "passing"]
