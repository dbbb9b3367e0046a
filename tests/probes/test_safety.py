"""Where a probe goes, what it carries, and how much it takes back. All traffic is to loopback."""

import asyncio
import gzip
import socket
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from aiohttp import web

from llm_health import __version__
from llm_health.model.probing import Endpoint
from llm_health.probes.guard import Blocked, destination, refusal
from llm_health.probes.transport import MAX_REPLY_BYTES, End, Request
from llm_health.settings import Probe
from tests.probes.client import HOST, SERVICE_HOST, route
from tests.rig import Authority, wait_for
from tests.rig.flood import FLOODS, REPLY, Flood
from tests.rig.tls import server_context

KEY = "k7Qw/9Zr+Lm2Xv4Tn8Bp6Yd1"
TLS = route("https")


@pytest.mark.parametrize("status", [301, 302, 307, 308])
def test_no_redirect_is_followed(gateway, client, status):
    gateway.when(times=1).reply(status, headers={"Location": f"{gateway.url}/v1/chat/completions"})
    attempt = client.probe()
    assert (attempt.reason, len(gateway.requests)) == ("RouteError", 1)
    assert "no redirect" in attempt.detail


def test_it_names_itself_and_keeps_no_cookie(gateway, connect):
    # Cookie jars ignore what an IP address sets, so this takes a name.
    client = connect(connectTo=[{"from": "*", "to": f"localhost:{gateway.port}"}])
    gateway.when(times=1).reply(500, headers={"Set-Cookie": "session=1; Path=/"})
    client.probe(), client.probe()
    sent = [(r.headers["User-Agent"], r.headers.get("Cookie")) for r in gateway.requests]
    assert sent == [(f"llm-health/{__version__}", None)] * 2


@pytest.mark.parametrize("scheme", ["ftp", "file", "ws", "tcp"])
def test_only_http_is_spoken(gateway, client, scheme):
    assert client.probe(route(scheme)).reason == "ProbeBlocked"
    assert gateway.requests == []


def test_a_routes_headers_cannot_change_the_host_or_the_framing(gateway, client):
    chosen = {"Host": "a.example.com", "host": "b.example.com", "content-length": "2", "X-Team": "red"}
    assert client.probe(route(headers=tuple(chosen.items()))).generated
    [request] = gateway.requests
    assert (request.headers.getall("Host"), request.headers["X-Team"]) == ([HOST], "red")


def test_a_header_with_a_line_break_is_not_sent(gateway, client):
    assert client.probe(route(headers=(("X-Team", "a\r\nX-Other: b"),))).reason == "ProbeBlocked"
    assert gateway.requests == []


REFUSED = {
    "loopback": ["127.0.0.1", "127.255.0.9", "::1", "::ffff:127.0.0.1", "::ffff:7f00:1", "64:ff9b::7f00:1"],
    "link-local": ["169.254.0.7", "fe80::1", "fe80::1%eth0", "::ffff:169.254.0.7", "64:ff9b::a9fe:7"],
    "unspecified": ["0.0.0.0", "::", "::ffff:0.0.0.0"],
    "multicast": ["224.0.0.1", "ff02::1"],
    "metadata": ["fd00:ec2::254", "100.100.100.200"],
}


@pytest.mark.parametrize(("kind", "address"), [(k, a) for k, addresses in REFUSED.items() for a in addresses])
def test_the_guard_refuses(kind, address):
    assert kind in refusal(address)


@pytest.mark.parametrize("address", ["10.0.0.1", "192.0.2.1", "fd00::1", "::ffff:10.0.0.1", "64:ff9b::a00:1"])
def test_the_guard_lets_cluster_and_public_addresses_by(address):
    assert refusal(address) == ""


@pytest.mark.parametrize(
    "host", ["127.0.0.1", "localhost", "LOCALHOST", "127.1", "2130706433", "0x7f.0.0.1", "[::ffff:127.0.0.1]"]
)
@pytest.mark.parametrize("retry", [False, True])
def test_no_spelling_of_loopback_is_connected_to(gateway, connect, host, retry):
    endpoint = route(host=f"{host}:{gateway.port}", dial=host.strip("[]"))
    attempt = connect(allowedHosts=["*"]).probe(endpoint, retry)
    assert (attempt.outcome, attempt.reason) == ("inconclusive", "ProbeBlocked")
    assert gateway.requests == []


def test_an_exempt_connection_is_not_lent_to_a_guarded_probe(gateway, connect):
    client = connect(connectTo=[{"from": HOST, "to": gateway.address}])
    assert client.probe().generated
    assert client.probe(route(host=gateway.address, dial="127.0.0.1")).reason == "ProbeBlocked"


def test_which_name_is_dialled():
    rules = [{"from": "a.example.com:443", "to": "127.0.0.1:1"}, {"from": "a.*", "to": "127.0.0.1:2"}]
    settings = Probe(allowedHosts=["*.ok.example.com"], connectTo=rules)
    assert destination("x.example.com", 80, "gw.example.com", settings) == ("gw.example.com", 80, False)
    assert destination("x.ok.example.com", 80, "gw.example.com", settings) == ("x.ok.example.com", 80, False)
    assert destination("a.example.com", 443, "", settings) == ("127.0.0.1", 1, True)
    assert destination("x.example.com", 80, "a.example.com", settings) == ("127.0.0.1", 2, True)
    with pytest.raises(Blocked, match=r"probe\.allowedHosts"):
        destination("x.example.com", 80, "", settings)


def test_a_tenants_hostname_is_only_a_host_header(gateway, start_server, connect):
    victim = start_server()
    client = connect(connectTo=[{"from": "gateway.example.com", "to": gateway.address}])
    assert client.probe(route(host=victim.address, dial="gateway.example.com")).generated
    assert [request.host for request in gateway.requests] == [victim.address]
    assert victim.requests == []


@pytest.fixture
def secure(start_server, authority):
    return start_server(certificate=authority.issue(HOST, "other.example.com"))


@pytest.fixture
def key_file(tmp_path):
    path = tmp_path / "key"
    path.write_text(f"{KEY}\n")
    return path


@pytest.fixture
def with_key(connect, authority, key_file):
    def make(server, hosts=(HOST,), namespaces=("team",), **settings):
        entry = {"hosts": hosts, "namespaces": namespaces, "tokenFile": key_file}
        return connect(server, **{"caFile": authority.ca_file, "credentials": [entry]} | settings)

    return make


def tokens(server):
    return [r.headers.get("Authorization", "").removeprefix("Bearer ") for r in server.requests]


def test_connect_to_keeps_the_host_and_the_tls_name_even_on_a_pooled_connection(secure, with_key):
    client = with_key(secure, hosts=["*"])
    assert client.probe(TLS).generated
    assert client.probe(route("https", "unnamed.example.com")).reason == "TLSInvalid"
    assert [request.host for request in secure.requests] == [HOST]


@pytest.mark.parametrize(
    ("hosts", "namespaces", "sent"),
    [
        ([HOST], ["team"], KEY),
        (["*.EXAMPLE.com"], ["other", "te*"], KEY),
        (["other.example.com", "example.com"], ["team"], ""),
        ([HOST], ["team-2"], ""),
    ],
)
def test_a_key_goes_only_to_its_hosts_for_its_namespaces(secure, with_key, hosts, namespaces, sent):
    with_key(secure, hosts, namespaces).probe(TLS)
    assert tokens(secure) == [sent]


def test_a_rotated_key_is_used_at_once(secure, with_key, key_file):
    client = with_key(secure)
    client.probe(TLS)
    key_file.write_text("second")
    client.probe(TLS)
    assert tokens(secure) == [KEY, "second"]


@pytest.mark.parametrize("content", [None, b"", b"two\nlines", b"\xff\xfe", b"x" * 20000], ids=range(5))
def test_an_unusable_key_file_is_warned_of_once(secure, with_key, key_file, caplog, content):
    key_file.unlink() if content is None else key_file.write_bytes(content)
    client = with_key(secure)
    client.probe(TLS), client.probe(TLS)
    assert tokens(secure) == ["", ""]
    assert caplog.messages.count("cannot use a token file") == 1


@pytest.mark.parametrize(("allowed", "sent"), [(False, ""), (True, KEY)])
def test_no_key_travels_over_http_unless_allowed(gateway, with_key, allowed, sent):
    with_key(gateway, tokensOverHTTP=allowed).probe()
    assert tokens(gateway) == [sent]


def test_no_key_goes_to_an_untrusted_server(secure, with_key):
    assert with_key(secure, caFile=None).probe(TLS).reason == "ProbeUntrusted"
    assert secure.requests == []


@pytest.mark.parametrize("backend", ["gateway", "secure"])
@pytest.mark.parametrize("status", [200, 401, 500])
def test_a_direct_probe_carries_no_key_and_quotes_nothing(request, with_key, backend, status):
    server = request.getfixturevalue(backend)
    server.when().reply(status, {"error": {"message": "private words"}})
    client = with_key(server, hosts=["*"], tokensOverHTTP=True, caFile=None)
    attempt = client.probe(Endpoint.to_service(SERVICE_HOST, 8000))
    assert (attempt.status, tokens(server)) == (status, [""])
    assert "private" not in attempt.detail


def test_a_direct_probe_that_cannot_connect_proves_nothing(gateway, client):
    gateway.stop_listening()
    attempt = client.probe(Endpoint.to_service(SERVICE_HOST, 8000))
    assert (attempt.outcome, attempt.reason) == ("inconclusive", None)
    assert client.probe().reason == "RouteUnreachable"


@pytest.mark.parametrize(
    "echo", [KEY, KEY[:14] + "...", KEY[10:], KEY.replace("/", "\\/"), KEY * 100], ids=range(5)
)
@pytest.mark.parametrize("status", [200, 429, 500])
def test_an_echo_of_the_key_is_cut_out(secure, with_key, echo, status):
    secure.when().reply(status, {"error": f"bad key {echo}"})
    detail = with_key(secure).probe(TLS).detail
    assert "bad key" in detail
    assert "[redacted]" in detail
    assert [at for at in range(len(KEY) - 7) if KEY[at : at + 8] in detail] == []


def test_a_key_that_the_gateway_added_is_cut_out_too(gateway, client):
    gateway.when().reply(400, {"error": {"message": "bad key 0123456789abcdef0123456789abcdef for llama-3"}})
    assert client.probe().detail.endswith('"bad key [redacted] for llama-3"')


def test_an_echo_of_the_key_is_no_model_name(secure, with_key):
    secure.models = [KEY]
    client = with_key(secure)
    client.plan = client.plan._replace(model_is_certain=False)
    assert client.probe(TLS).model == "chat"


def forever(piece, pause=0.0, status=200):
    async def handler(request):
        response = web.StreamResponse(status=status)
        await response.prepare(request)
        while True:
            await response.write(piece)
            await asyncio.sleep(pause)

    return handler


@pytest.mark.parametrize(
    ("handler", "timeout", "reason"),
    [
        (forever(b"x" * 65536), "1m", "RouteBadResponse"),
        (forever(b"data: {}\n\n" * 5000), "1m", "RouteBadResponse"),
        (forever(b"x" * 65536, status=500), "1m", "RouteError"),
        (forever(b'data: {"choices": [{"text": "a"}]}\n\n' * 2000), "1m", None),
        (forever(b" ", 0.02), "500ms", "RouteTimeout"),
        (forever(b" ", 0.02, status=503), "1h", "RouteError"),
    ],
    ids=["endless", "endless events", "endless error", "endless tokens", "dripping", "dripping error"],
)
def test_a_reply_without_an_end_is_left(gateway, connect, handler, timeout, reason):
    gateway.when().handle(handler)
    assert connect(gateway, timeout=timeout).probe().reason == reason


@pytest.mark.parametrize("compressed", [False, True])
def test_a_huge_reply_is_read_up_to_the_limit(gateway, client, compressed):
    size = 64 * MAX_REPLY_BYTES
    if compressed:
        gateway.when().reply(200, gzip.compress(bytes(size), 6), {"Content-Encoding": "gzip"})
    else:
        gateway.when().handle(forever(bytes(MAX_REPLY_BYTES)))
    tracemalloc.start()
    try:
        reply = client.get(f"http://{HOST}/", HOST)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert (reply.end, len(reply.body)) == (End.TOO_LARGE, MAX_REPLY_BYTES)
    assert peak < size / 4


@pytest.mark.parametrize("encoding", ["gzip", "br", "zstd"])
def test_a_body_that_does_not_decompress_fails(gateway, client, encoding):
    gateway.when().reply(200, b"not compressed at all", {"Content-Encoding": encoding})
    assert client.probe().failed


@pytest.mark.parametrize("said", [b"", b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n"])
def test_a_time_out_frees_its_socket_though_the_peer_never_says_goodbye(connect, authority, cleanup, said):
    listener = cleanup.enter_context(socket.create_server(("127.0.0.1", 0)))
    to = f"127.0.0.1:{listener.getsockname()[1]}"
    client = connect(connectTo=[{"from": "*", "to": to}], caFile=authority.ca_file, timeout="1s")

    def accept():
        peer = server_context(authority.issue()).wrap_socket(listener.accept()[0], server_side=True)
        peer.recv(1 << 16)
        peer.sendall(said)
        return peer

    accepted = cleanup.enter_context(ThreadPoolExecutor()).submit(accept)
    assert client.get(f"https://{HOST}/", HOST).end is End.TIMEOUT
    ours = cleanup.enter_context(accepted.result()).getpeername()
    assert ours not in [connection.laddr for connection in psutil.Process().net_connections()]


def test_a_time_out_while_we_stood_still_blames_no_one(connect):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        client = connect(connectTo=[{"from": "*", "to": f"127.0.0.1:{silent.getsockname()[1]}"}])

        async def stalled():
            asyncio.get_running_loop().call_soon(time.sleep, 1)
            return await client.transport.send(Request(f"http://{HOST}/", HOST, timeout=0.5))

        assert client.run(stalled()).end is End.OUR_FAULT


def test_a_shorter_stall_delays_a_time_out_and_does_not_void_it(connect):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        client = connect(connectTo=[{"from": "*", "to": f"127.0.0.1:{silent.getsockname()[1]}"}])

        async def stalled():
            asyncio.get_running_loop().call_soon(time.sleep, 1.25)
            return await client.transport.send(Request(f"http://{HOST}/", HOST, timeout=3))

        began = time.monotonic()
        assert client.run(stalled()).end is End.TIMEOUT
        assert time.monotonic() - began > 3.9


@pytest.mark.parametrize("name", FLOODS)
def test_a_server_that_never_stops_sending_loses_its_connection(connect, cleanup, name):
    flood = cleanup.enter_context(Flood(name))
    client = connect(flood, timeout="1h")

    assert client.probe().generated == (FLOODS[name][0] == REPLY)

    # The loop must run for an idle connection to be read.
    [sent, *_] = client.run(asyncio.to_thread(wait_for, lambda: flood.sent))
    # The kernel's buffers take some megabytes that we never read.
    assert sent < 64 * MAX_REPLY_BYTES


def test_a_rotated_ca_needs_no_restart(secure, connect, authority, new_directory):
    old = Authority(new_directory("old"))
    client = connect(secure, caFile=old.ca_file)
    old.ca_file.write_bytes(authority.ca_file.read_bytes())
    assert [client.probe(TLS).generated for _ in range(2)] == [False, True]
