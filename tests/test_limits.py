"""The edges of the sidecar's fixed limits in docs/limits.md."""

import pytest
from servers import tierce
from shop import order


def test_a_request_has_65536_words(shop):
    client = shop.start().client()
    assert client("GET", order(1))
    assert len(client("MGET", *[order(1)] * 65535)) == 65535
    client.socket.sendall(b"*65537\r\n")
    assert "too many arguments" in str(client.read())


def test_an_inline_command_has_64_kib(shop):
    client = shop.start().client()
    client.socket.sendall(b"ECHO " + b"x" * 65530 + b"\n")
    assert len(client.read()) == 65530
    client.socket.sendall(b"ECHO " + b"x" * 65531)
    assert "too large" in str(client.read())


def test_a_request_has_8_mib(shop):
    client = shop.start().client()
    assert len(client("ECHO", b"x" * ((8 << 20) - 26))) == (8 << 20) - 26
    client.socket.sendall(b"*2\r\n$4\r\nECHO\r\n$%d\r\n" % ((8 << 20) - 25))
    assert "too large" in str(client.read())


def spaces(count):
    return "spaces:\n" + "".join(f"  s{number}:\n" for number in range(count))


@pytest.mark.parametrize(
    ("inside", "outside", "message"),
    [
        (spaces(4096), spaces(4097), "more than 4096 entries"),
        (spaces(1).ljust(4 << 20, "#"), spaces(1).ljust((4 << 20) + 1, "#"), "too large"),
    ],
    ids=["entries", "bytes"],
)
def test_the_size_of_the_config(tmp_path, inside, outside, message):
    path = tmp_path / "tierce.yaml"
    path.write_text(inside)
    assert tierce("check", "-c", path).returncode == 0
    path.write_text(outside)
    assert message in tierce("check", "-c", path).stderr
