"""Whose token reaches a route, and where a tenant can and cannot send a probe."""

import base64
import json
import re
from contextlib import ExitStack
from types import SimpleNamespace

import pytest
from aiohttp import web

from tests.rig import GENERATION, Authority, Cluster, Gateway, call_cli, objects, wait_for
from tests.rig.permissions import audited_operator
from tests.rig.tools import REPO

HOST, KEY = "secure.example.com", "k7Qw9ZrLm2Xv4Tn8Bp6Yd1"
VICTIM = "billing.victim.svc"
SECURE = objects.gateway(name="secure", host=HOST, scheme="https")


def tenant_manifest():
    blocks = re.findall(r"```yaml\n(.*?)```", (REPO / "docs/probes.md").read_text(), re.DOTALL)
    [manifest] = [block for block in blocks if "kind: ServiceAccount" in block]
    return manifest


def opt_in(cluster, namespace):
    cluster.kubectl("apply", "-n", namespace, "-f", "-", stdin=tenant_manifest())


async def echo(request):
    sent = request.headers["Authorization"].removeprefix("Bearer ")
    return web.json_response({"error": f"cannot verify {sent[-30:]} of {sent}"}, status=500)


@pytest.fixture(scope="module")
def site(tools, tmp_path_factory):
    """Each namespace has a service `chat`, behind Gateways that refuse whatever has no token."""
    directory = tmp_path_factory.mktemp("tokens")
    authority, key_file = Authority(directory / "authority"), directory / "key"
    key_file.write_text(KEY)
    with ExitStack() as stack:
        cluster = stack.enter_context(Cluster(tmp_path_factory.mktemp("cluster")))
        secure = stack.enter_context(Gateway(cluster, authority=authority))
        plain, engine, elsewhere = (stack.enter_context(Gateway(cluster)) for _ in range(3))
        cluster.apply(SECURE)
        for namespace in ("listed", "tenant", "none", "late", "keyed", "plain", "echo", "sly"):
            cluster.create(objects.namespace(namespace))
        for namespace in ("listed", "tenant", "none", "late", "keyed", "echo"):
            cluster.apply(*objects.llm_stack(namespace, "chat", via=SECURE))
        cluster.apply(*objects.llm_stack("plain", "chat"), *objects.llm_stack("keyed", "echo", via=SECURE))
        cluster.apply_chart({"probeAccounts": ["listed", "plain", "echo"]})
        opt_in(cluster, "tenant")

        # One names another's Service in a route on the shared Gateway, and one on a Gateway of its own.
        own = objects.gateway("sly", "own", host=VICTIM, address="own-gateway.example.com")
        cluster.apply(own, *objects.llm_stack("sly", "listener", via=own))
        shared = objects.gateway(name="any-host", host=None)
        service, deployment, _ = objects.llm_stack("sly", "hostname", via=shared)
        service = json.loads(json.dumps(service).replace("gateway.example.com", VICTIM))
        del service["status"]["addresses"][:3]
        route = objects.http_route(service, via=shared, hostnames=(VICTIM,))
        cluster.apply(shared, route, deployment, service)

        for route in ("echo/*", "keyed/echo"):
            secure.when(route=route, suffix=GENERATION).handle(echo)
        secure.when(headers={"Authorization": None}).reply(401)
        plain.when(route="plain/*").reply(401)
        rules = [
            {"from": HOST, "to": secure.address},
            {"from": "llm.example.com", "to": plain.address},
            {"from": "*gateway.example.com", "to": plain.address},
        ]
        credentials = [{"hosts": [HOST], "namespaces": ["keyed"], "tokenFile": key_file}]
        probe = {
            "timeout": "20s",
            "caFile": authority.ca_file,
            "connectTo": rules,
            "credentials": credentials,
        }
        settings = {"gateway": elsewhere, "engine": engine, "probe": probe}
        operator = stack.enter_context(audited_operator(cluster, directory / "operator", **settings))
        yield SimpleNamespace(
            cluster=cluster,
            operator=operator.wait_ready(),
            secure=secure,
            plain=plain,
            engine=engine,
            elsewhere=elsewhere,
            key_file=key_file,
        )


def tokens(server, **match):
    sent = (request.headers.get("Authorization") for request in server.seen(**match))
    return {value.removeprefix("Bearer ") for value in sent if value}


def review(cluster, token):
    path = "/apis/authentication.k8s.io/v1/tokenreviews"
    return cluster.api.request("POST", path, {"spec": {"token": token}})["status"]["user"]


def verdict(site, namespace, name="chat"):
    metrics = site.operator.metrics()
    return metrics.serving(name, target_namespace=namespace), metrics.reasons(
        name, target_namespace=namespace
    )


def notes(site, namespace, name="chat"):
    return " ".join(event["note"] for event in site.cluster.events(objects.llm_service(namespace, name)))


@pytest.mark.parametrize("namespace", ["listed", "tenant"])
def test_after_a_401_comes_a_ten_minute_token_that_may_only_get_its_own_services(site, namespace):
    wait_for(lambda: verdict(site, namespace), equals=("ok", []))
    assert "Authorization" not in site.secure.seen(route=f"{namespace}/*")[0].headers
    [token] = tokens(site.secure, route=f"{namespace}/*")
    user = review(site.cluster, token)
    assert user["username"] == f"system:serviceaccount:{namespace}:llm-health-probe"
    claims = json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))
    assert claims["exp"] - claims["iat"] == 600

    def may(verb, where, group="serving.kserve.io", resource="llminferenceservices"):
        access = {"verb": verb, "namespace": where, "group": group, "resource": resource}
        spec = {"user": user["username"], "groups": user["groups"], "resourceAttributes": access}
        path = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
        return site.cluster.api.request("POST", path, {"spec": spec})["status"]["allowed"]

    assert may("get", namespace)
    assert [may("get", "none"), may("update", namespace), may("get", namespace, "", "secrets")] == [False] * 3


@pytest.mark.parametrize(("namespace", "advice"), [("none", "probeAccounts"), ("plain", "tokensOverHTTP")])
def test_with_no_account_or_no_tls_no_token_is_sent_and_the_engine_is_asked(site, namespace, advice):
    wait_for(lambda: verdict(site, namespace), equals=("unknown", ["ProbeUnauthorized"]))
    note = wait_for(lambda: notes(site, namespace))
    assert advice in note
    assert "The model server works. The route could not be tested" in note
    assert tokens(site.secure, route=f"{namespace}/*") == tokens(site.plain) == tokens(site.engine) == set()


def test_an_account_that_is_made_later_or_made_again_is_picked_up(site):
    wait_for(lambda: verdict(site, "late"), equals=("unknown", ["ProbeUnauthorized"]))
    opt_in(site.cluster, "late")
    wait_for(lambda: verdict(site, "late"), equals=("ok", []))

    [old] = tokens(site.secure, route="late/*")
    site.cluster.kubectl("delete", "serviceaccount", "llm-health-probe", "-n", "late")
    site.secure.when(headers={"Authorization": f"Bearer {old}"}).reply(401)
    wait_for(lambda: verdict(site, "late"), equals=("unknown", ["ProbeUnauthorized"]))
    assert site.operator.findings("chat", target_namespace="late", severity="warning")
    opt_in(site.cluster, "late")
    wait_for(lambda: verdict(site, "late"), equals=("ok", []))


@pytest.mark.parametrize(("namespace", "name"), [("echo", "chat"), ("keyed", "echo")])
def test_an_echoed_token_shows_nowhere(site, namespace, name):
    note = wait_for(lambda: notes(site, namespace, name), 60)
    assert "cannot verify [redacted]" in note
    checked = call_cli("check", name, "-n", namespace, *as_admin(site))
    assert "cannot verify" in " ".join(checked.stdout.split())
    shown = note + site.operator.output() + site.operator.metrics().text + checked.stdout + checked.stderr
    sent = tokens(site.secure, route=f"{namespace}/{name}")
    assert sent
    assert [token for token in sent if token[:16] in shown or token[-16:] in shown] == []


def test_a_key_goes_to_its_namespace_alone_and_rotates(site):
    wait_for(lambda: verdict(site, "keyed"), equals=("ok", []))
    staged = site.key_file.with_suffix(".new")
    staged.write_text(KEY[::-1])
    staged.replace(site.key_file)
    wait_for(lambda: tokens(site.secure, route="keyed/chat"), equals={KEY, KEY[::-1]})
    assert not {KEY, KEY[::-1]} & tokens(site.secure, where=lambda r: not r.route.startswith("keyed/"))


@pytest.mark.parametrize("name", ["hostname", "listener"])
def test_a_hostname_that_names_anothers_service_leads_only_to_the_gateway(site, name):
    """No rule names that host, so a probe that dialled it would land on `elsewhere`."""
    wait_for(lambda: verdict(site, "sly", name), equals=("ok", []))
    assert site.plain.seen(route=f"sly/{name}", host=VICTIM)
    assert site.elsewhere.requests == []


def as_admin(site):
    return "--kubeconfig", site.cluster.kubeconfig, "--config", site.operator.config


def test_neither_the_operators_nor_the_users_own_token_reaches_a_route(site):
    result = call_cli("check", "-A", "-o", "json", *as_admin(site))
    states = {target["namespace"]: target["serving"] for target in result.json["targets"]}
    assert (states["listed"], states["none"]) == ("ok", "unknown")

    for namespace in ("listed", "tenant", "echo"):
        owners = {review(site.cluster, t)["username"] for t in tokens(site.secure, route=f"{namespace}/*")}
        assert owners == {f"system:serviceaccount:{namespace}:llm-health-probe"}
    own = [
        (site.cluster.directory / f"{user}.token").read_text() for user in ("admin", "llm-health.llm-health")
    ]
    everything = repr([server.requests for server in (site.secure, site.plain, site.engine, site.elsewhere)])
    assert KEY in everything
    assert [token for token in own if token in everything] == []
