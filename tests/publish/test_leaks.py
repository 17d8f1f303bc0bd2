"""Links that are secrets. The links are model-written in each service's form, and none is ever fetched."""

import io
from ipaddress import IPv4Address
from pathlib import Path
from urllib.parse import quote

import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from c2c_hf.publish import export, read_links
from c2c_hf.publish.dataset import LinkTable, dataset_files
from c2c_hf.publish.leaks import carries_secret, is_plain, names_private_host
from c2c_hf.publish.privacy import PRIVATE_HOST, SIGNED, public_link
from tests.publish.plain import links_of, record_of, row, rows_of

HEX = "0a1b2c3d" * 4
SECRET = f"""
    ?X-Amz-Expires=60&X-Amz-Signature={HEX} ?AWSAccessKeyId=A&Expires=1 ?X-Goog-Credential=a ?GoogleAccessId=a
    ?sv=2022-11-02&sp=r&sig=a%2Fb%3D ?Expires=1&Key-Pair-Id=K2 ?hdnts=exp=1~acl=/* ?__token__=a ?__gda__=1_{HEX}
    /exp=1~acl=x~hmac={HEX}/a.jpg ?stp=dst-jpg&oh=00_AfB{HEX}&oe=65A1 ?_nc_ohc=a ?alt=media&token=a ?access_token=a
    ?apiKey=a ?api-key=a ?key={HEX} ?auth_key=1-0-0-a ?w=1&amp;token=a ?PHPSESSID=a ;jsessionid=A1?w=1 ?sid={HEX}
    #access_token=a #/view?token=a /eyJhbGciOiJIUzI1NiJ9.eyJhIjoxfQ.c2ln ?ex=1&is=2&hm={HEX} ?w=1&s={HEX} ?rlkey=a
    ?md5={HEX}&expires=1 /s--Ab3dEf_h--/a.jpg ?%74oken=a ?user[password]=a ?secret=0123456789 ?u=https://a:b@c.example/
    ?hash={HEX}&expires=1 ?verify=1-{HEX} ?tok={HEX} ?client_id={HEX}
""".split()
ORDINARY = f"""
    https://tse1.mm.bing.net/th?id=OIP.Ab3dEfGhIjKlMnOpQrStUvHaE8&pid=15.1&w=200&c=7
    https://encrypted-tbn0.gstatic.com/images?q=tbn:ANd9Gc{HEX}&s
    https://upload.wikimedia.org/wikipedia/commons/thumb/a/ab/Token_(signature).jpg/330px-Token.jpg
    https://commons.wikimedia.org/w/index.php?curid=12&title=File:Secret.jpg
    https://i0.wp.com/blog.example/a.jpg?resize=300%2C200&ssl=1
    https://cdn.shopify.com/s/files/1/a.jpg?v=1612345678&width=400
    https://live.staticflickr.com/65535/123_0a1b2c3d4e_z.jpg https://www.flickr.com/photo.gne?id=1&secret=0a1b2c3d4e
    https://a.example/{HEX}?s=200&t=1612345678901&cb={HEX}&utm_token=a&author=ann&design=2&key=cats/1.jpg&token=
    https://a.example/?url=https%3A%2F%2Fb.example%2Fa.jpg%3Fw%3D1 https://8.8.8.8/a https://[2606:4700::1]/a
    https://local.example.com/a https://a.github.io/a https://xn--e1afmkfd.xn--p1ai/a https://пример.рф/a http://a.co.uk./
""".split()
PRIVATE = f"""
    localhost a.localhost:80 LOCALHOST. nas nas.local a.lan wiki.corp a.internal a.home.arpa a.default.svc a.test 127.1
    nas.fritz.box 10.0.0.1 172.16.0.1:8080 192.168.1.1. 100.64.0.1 169.254.1.1 0x7f.0.0.1 0177.0.0.1 2130706433 0 [::1]
    [fd00::1] [fe80::1%25eth0] [::ffff:10.0.0.1] %31%30.0.0.1 {chr(0xFF11)}0{chr(0x3002)}0.0.1 app.10.0.0.1.nip.io
""".split()


@pytest.mark.parametrize("ending", SECRET)
def test_secrets_are_found_also_in_a_nested_link(ending):
    link = f"https://a.example/1.jpg{ending}"
    for _ in range(3):
        assert carries_secret(link)
        link = f"https://proxy.example/?url={quote(link, safe='')}"


@pytest.mark.parametrize("link", ORDINARY)
def test_ordinary_links_stay(link):
    assert not carries_secret(link)
    assert not names_private_host(link)


@pytest.mark.parametrize("host", PRIVATE)
def test_private_hosts(host):
    assert names_private_host(f"http://{host}/1.jpg")


@given(st.ip_addresses(v=4, network="10.0.0.0/8"))
def test_every_spelling_of_an_address_is_private(ip: IPv4Address):
    for host in (ip, int(ip), hex(int(ip)), ".".join(f"0{part:o}" for part in ip.packed), f"[::ffff:{ip}]"):
        assert names_private_host(f"https://{host}/")
    assert names_private_host(f"https://proxy.example/?url={quote(f'http://{ip}/', safe='')}")


def test_each_column_is_judged_and_each_reason_counted():
    signed, private = "https://a.example/?sig=hidden", "http://nas.lan/1.jpg"
    rows = [
        row("a", number, **{column: link})
        for number, column in enumerate(["url", "page", "thumbnail"])
        for link in (signed, private)
    ]
    exported = export(record_of(rows), rows, Path("links"))
    assert (exported.links, exported.left_out, exported.blanked) == (5, {SIGNED: 1}, {SIGNED: 2})
    local = str(pq.read_table("links/links").to_pylist())
    assert (local.count("hidden"), local.count(private)) == (0, 3)

    _, links, card = dataset_files(record_of(rows), LinkTable(rows, pushed=True), "ann/things").values()
    for pushed in (pq.read_table(io.BytesIO(links)).to_pylist(), LinkTable(rows, pushed=True).sample):
        assert len(pushed) == 4 and "hidden" not in str(pushed) and "nas.lan" not in str(pushed)
    for reason in (SIGNED, PRIVATE_HOST):
        assert f"| {reason} | 1 |" in card.decode() and f"| {reason} | 2 |" in card.decode()


def test_the_signed_links_of_an_older_export_are_still_read():
    export(record_of(rows_of("a")), rows_of("a"), Path("links"))
    (path,) = Path("links/links").iterdir()
    signed = ["https://a.example/1?sig=a", "https://a.example/2?token=b"]
    table = pq.read_table(path).drop_columns(["url", "thumbnail"])
    pq.write_table(table.append_column("url", [signed]).append_column("thumbnail", [signed]), path)
    assert [(each["url"], each["thumbnail"]) for each in links_of(read_links("links"))] == [
        (url, url) for url in signed
    ]


@given(st.lists(st.sampled_from(["a", "/", ".", ":8", "@", "%3F", "?sig=1", "/image_proxy", "/s--abcdefgh--/", " "])))
def test_the_quick_test_passes_only_what_the_full_one_does(parts):
    assert is_plain("https://example.org:8080/a-b/c_1.jpg")
    for link in ("http://" + "".join(parts), "https://example.org/" + "".join(parts[:2])):
        assert not is_plain(link) or (public_link(link) == link and not carries_secret(link))
