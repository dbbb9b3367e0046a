"""A kubeconfig and an environment that work for kubectl work for us. Every login plugin is written here."""

import asyncio
import base64
import json
import ssl
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import trustme
from aiohttp import web

from llm_health.cluster.api import Api
from llm_health.cluster.connection import Connection, proxy_for
from tests.rig import objects, wait_for
from tests.rig.proxy import Proxy
from tests.rig.tls import server_context

PLUGIN = """#!{python}
import json, sys
print("Open the login page, and enter the code 1234", file=sys.stderr)
print(json.dumps({{"kind": "ExecCredential", "status": {{"token": open({token!r}).read()}}}}))
sys.exit({status})
"""


@pytest.fixture
def proxy(cluster, cleanup, new_directory):
    return cleanup.enter_context(Proxy(cluster, new_directory("proxy")))


@pytest.fixture
def chat(cluster, namespace):
    cluster.apply(*objects.llm_stack(namespace, "chat"))
    return "check", "chat", "-n", namespace


def rewrite(kubeconfig, path, **parts):
    config = json.loads(kubeconfig.read_text())
    for part, value in parts.items():
        config[f"{part}s"][0][part] = value
    path.write_text(json.dumps(config))
    return path


def token_of(kubeconfig):
    user = json.loads(kubeconfig.read_text())["users"][0]["user"]
    return user.get("token") or (kubeconfig.parent / user["tokenFile"]).read_text()


def plugin(folder, status=0):
    script = folder / "login"
    script.write_text(PLUGIN.format(python=sys.executable, token=str(folder / "token"), status=status))
    script.chmod(0o755)
    return {"exec": {"apiVersion": "client.authentication.k8s.io/v1", "command": "./login"}}


@pytest.mark.parametrize(("retry_after", "code"), [(1, 0), (3600, 2)])
def test_a_429_is_waited_out_unless_that_takes_too_long(proxy, cli, chat, retry_after, code):
    proxy.refuse(429, retry_after, times=2, suffix=("/apis", "/llminferenceservices"))
    result = cli(*chat, kubeconfig=proxy.kubeconfig, probe={"timeout": "10s"})
    assert (result.code, "429" in result.stderr) == (code, bool(code))


@pytest.mark.parametrize("source", ["tokenFile", "token", "plugin", "nowhere"])
def test_a_gate_outlives_its_token(cluster, namespace, gateway, cli, tmp_path, source):
    account = objects.service_account(namespace, "pipeline")
    cluster.apply(*objects.llm_stack(namespace, "chat", ready=False), account)
    cluster.kubectl("-n", namespace, "create", "role", "gate", "--verb=list", "--resource=llmisvc")
    binding = ["rolebinding", "gate", "--role=gate", f"--serviceaccount={namespace}:pipeline"]
    cluster.kubectl("-n", namespace, "create", *binding)
    proxy = Proxy(cluster, tmp_path)

    def issue():
        (tmp_path / "token").write_text(token := token_of(cluster.kubeconfig_for(namespace, "pipeline")))
        user = {"plugin": plugin(tmp_path), "token": {"token": token}}.get(source, {"tokenFile": "token"})
        rewrite(proxy.kubeconfig, tmp_path / "new", user=user).rename(tmp_path / "config")
        return token

    old, loading = issue(), gateway.when().reply(503)
    wait = ("check", "chat", "-n", namespace, "--wait", "8s" if source == "nowhere" else "50s")
    with proxy, ThreadPoolExecutor() as pool:
        gate = pool.submit(cli, *wait, kubeconfig=tmp_path / "config", stuck={"startup": "1h"})
        wait_for(lambda: loading.hits, 40)
        if source != "nowhere":
            wait_for(lambda: issue() != old)
        # The API server caches a token for ten seconds after its account is deleted.
        expired = proxy.refuse(401, headers={"Authorization": f"Bearer {old}"})
        wait_for(lambda: expired.hits)
        cluster.apply(*objects.llm_stack(namespace, "chat"))
        gateway.mend()
        result = gate.result()

    assert (result.code, "answered 401" in result.stderr) == (
        (2, True) if source == "nowhere" else (0, False)
    )
    assert old not in result.stdout + result.stderr


def test_a_plugins_prompt_is_shown(cluster, cli, chat, tmp_path):
    (tmp_path / "token").write_text(token_of(cluster.kubeconfig))
    kubeconfig = rewrite(cluster.kubeconfig, tmp_path / "config", user=plugin(tmp_path))
    result = cli(*chat, kubeconfig=kubeconfig, probe={"timeout": "10s"})
    assert (result.code, result.stderr) == (0, "Open the login page, and enter the code 1234\n")


@pytest.mark.parametrize(
    ("token", "status", "words"),
    [
        (None, 0, "the login plugin ./login is not installed. Ask your admin for it."),
        ("secret", 7, "the login plugin ./login failed with exit status 7"),
        ("", 0, "the login plugin ./login printed neither a token nor a certificate"),
    ],
)
def test_a_plugin_that_does_not_work_is_named(cluster, cli, tmp_path, token, status, words):
    user = plugin(tmp_path, status)
    user["exec"]["installHint"] = "Ask your admin for it"
    (tmp_path / "login").unlink() if token is None else (tmp_path / "token").write_text(token)
    result = cli("check", kubeconfig=rewrite(cluster.kubeconfig, tmp_path / "config", user=user))
    assert (result.code, result.stderr.splitlines()[-1]) == (2, f"llm-health: {words}")


def test_an_intermediate_ca_is_trust_enough(cluster, namespace, proxy, start_gateway, cli, tmp_path):
    intermediate = trustme.CA().create_child_ca()
    certificate = intermediate.issue_cert("127.0.0.1", "llm.example.com")
    intermediate.cert_pem.write_to_path(tmp_path / "ca.pem")
    proxy.stop_listening()
    proxy.certificate = certificate
    proxy.listen()
    trust = base64.b64encode(intermediate.cert_pem.bytes()).decode()
    server = {"server": proxy.url, "certificate-authority-data": trust}
    secure = cluster.apply(objects.gateway(namespace, "secure", scheme="https"))
    cluster.apply(*objects.llm_stack(namespace, "chat", via=secure))

    result = cli(
        *("check", "-n", namespace),
        kubeconfig=rewrite(proxy.kubeconfig, tmp_path / "config", cluster=server),
        gateway=start_gateway(certificate=certificate),
        probe={"caFile": tmp_path / "ca.pem", "timeout": "10s"},
    )

    assert (result.code, result.stderr) == (0, "")


@pytest.mark.parametrize(
    ("host", "no_proxy", "proxied"),
    [
        ("192.0.2.7:6443", "localhost, 192.0.2.0/24", False),
        ("192.0.2.7:6443", "198.51.100.0/24", True),
        ("[2001:db8::1]:6443", "2001:db8::/32", False),
        ("api.example.com:6443", ".example.com", False),
        ("api.example.com:6443", "*.example.com", False),
        ("api.example.com:6443", "api.example.com:443", True),
        ("api.example.com", "", True),
    ],
)
def test_no_proxy(host, no_proxy, proxied):
    chosen = proxy_for(f"https://{host}", {"https": "proxy.example.com:3128", "no": no_proxy})
    assert chosen == ("http://proxy.example.com:3128" if proxied else None)


@pytest.mark.parametrize(("no_proxy", "code"), [("127.0.0.0/8", 0), ("192.0.2.0/24", 2)])
def test_the_environments_proxy(cli, chat, start_server, no_proxy, code):
    environment = {"HTTPS_PROXY": start_server().url, "NO_PROXY": no_proxy}
    assert cli(*chat, env=environment, probe={"timeout": "10s"}).code == code


@pytest.mark.parametrize("source", ["files", "plugin"])
def test_a_client_certificate_is_used_and_renewed(start_server, tmp_path, monkeypatch, source):
    authority, server = trustme.CA(), start_server()
    tls = server_context(authority.issue_cert("127.0.0.1"))
    tls.verify_mode = ssl.CERT_REQUIRED
    authority.configure_trust(tls)
    server.stop_listening()
    monkeypatch.setattr(server, "_tls", lambda: tls)
    server.listen()
    accepted = []

    async def answer(request):
        [(_, name)] = request.transport.get_extra_info("peercert")["subjectAltName"]
        return web.json_response({}, status=200 if name == accepted[-1] else 401)

    def issue(name):
        accepted.append(name)
        certificate = authority.issue_cert(name)
        certificate.private_key_and_cert_chain_pem.write_to_path(tmp_path / "user.pem")
        pem = (tmp_path / "user.pem").read_text()
        (tmp_path / "out").write_text(
            json.dumps({"status": {"clientCertificateData": pem, "clientKeyData": pem}})
        )

    server.when().handle(answer)
    (tmp_path / "login").write_text("#!/bin/sh\ncat out\n")
    (tmp_path / "login").chmod(0o755)
    files = {"client-certificate": "user.pem", "client-key": "user.pem"}
    trust = base64.b64encode(authority.cert_pem.bytes()).decode()
    config = {
        "clusters": [{"name": "c", "cluster": {"server": server.url, "certificate-authority-data": trust}}],
        "users": [{"name": "u", "user": files if source == "files" else {"exec": {"command": "./login"}}}],
        "contexts": [{"name": "x", "context": {"cluster": "c", "user": "u"}}],
    }
    (tmp_path / "config").write_text(json.dumps(config))
    monkeypatch.chdir(tmp_path)

    async def ask_twice():
        issue("old.example.com")
        api = Api(await Connection.open(Path("config"), "x"))
        await api.request("GET", "/apis")
        issue("new.example.com")
        await api.request("GET", "/apis")
        await api.close()

    asyncio.run(ask_twice())
    assert len(server.requests) == 3
