"""We are killed in the middle of an incident."""

from tests.faults.looks import BROKEN, LONG, reasons, story, wait_for_more_probes
from tests.rig import GENERATION, crds, holds_for, objects, wait_for


def test_the_same_findings_return_and_each_series_goes_on(
    cluster, namespace, platform, gateway, engine, start_operator
):
    door = cluster.apply(objects.gateway(platform, "door"))
    behind = [cluster.apply(*objects.llm_stack(namespace, f"down-{n}", via=door)) for n in range(4)]
    # It is proved to serve well before the others are proved not to.
    cluster.apply(*objects.llm_stack(namespace, "spared", via=door))
    stuck = cluster.apply(*objects.llm_stack(namespace, "stuck", failing=BROKEN, age=600))
    slow = cluster.apply(*objects.llm_stack(namespace, "slow"))
    crd = crds.reference(f"widgets.{namespace}.example.com")
    gateway.when(route="down-*").reply(503, "no healthy upstream")
    gateway.when(model="slow", suffix=GENERATION).delay(1.6)
    engine.when(model="slow", suffix=GENERATION).delay(1.6)
    settings = {"requiredCRDs": [crd["metadata"]["name"]], "probe": {"timeout": "4s", "slow": "1s"}}
    incident = [
        *((each, "RouteError") for each in behind),
        (door, "GatewayDown"),
        (stuck, "ReconcileFailing"),
        (slow, "RouteSlow"),
        (crd, "CRDMissing"),
    ]

    def stories():
        return [story(cluster, subject) for subject, _ in incident]

    first = start_operator(**settings)
    wait_for(stories, LONG, equals=[[(reason, 1)] for _, reason in incident])
    findings = sorted(map(str, first.findings()))

    first.kill()
    second = start_operator(**settings)

    wait_for(lambda: sorted(map(str, second.findings())), LONG, equals=findings)
    wait_for(stories, 30, equals=[[(reason, 2)] for _, reason in incident])

    gateway.mend()
    cluster.apply(objects.llm_service(namespace, "stuck"))

    recovered = [[(reason, 2), ("Recovered", 1)] for _, reason in incident[:-1]]
    wait_for(lambda: stories()[:-1], LONG, equals=recovered)


def test_what_mended_while_we_were_away_gets_its_recovered(
    cluster, namespace, platform, gateway, engine, start_operator
):
    door = cluster.apply(objects.gateway(platform, "door"))
    subjects = [door, *(cluster.apply(*objects.llm_stack(namespace, name, via=door)) for name in "ab")]
    gateway.when().reply(503, "no healthy upstream")
    first = start_operator()
    wait_for(lambda: all(map(cluster.events, subjects)), LONG)

    first.kill()
    gateway.mend()
    start_operator(probe={"timeout": "2s"})

    expected = [[reason, "Recovered"] for reason in ("GatewayDown", "RouteError", "RouteError")]
    wait_for(lambda: [reasons(cluster, subject) for subject in subjects], LONG, equals=expected)


def test_earlier_events_that_cannot_be_read_yet_hold_up_events_but_not_probes(
    cluster, namespace, proxy, gateway, start_operator
):
    service = cluster.apply(*objects.llm_stack(namespace, "chat"))
    gateway.when().reply(500)
    first = start_operator()
    wait_for(lambda: cluster.events(service), LONG)
    first.kill()
    proxy.refuse(500, method="GET", prefix="/apis/events.k8s.io/")

    second = start_operator(kubeconfig=proxy.kubeconfig)

    wait_for(lambda: second.serving("chat"), LONG, equals="down")
    wait_for_more_probes(second, "chat")
    holds_for(lambda: story(cluster, service), 1, equals=[("RouteError", 1)])
    proxy.mend()
    wait_for(lambda: story(cluster, service), LONG, equals=[("RouteError", 2)])


def test_a_young_service_that_had_served_is_still_down(cluster, namespace, gateway, start_operator):
    service = cluster.apply(*objects.llm_stack(namespace, "chat"))
    patient = {"after": "1h", "startup": "1h"}
    first = start_operator(stuck=patient)
    wait_for(lambda: first.serving("chat"), LONG, equals="ok")
    gateway.when().reply(503, "no healthy upstream")
    cluster.apply(*objects.llm_stack(namespace, "chat", ready=False))
    wait_for(lambda: cluster.events(service), LONG)

    first.kill()
    second = start_operator(stuck=patient)

    wait_for(lambda: [finding["severity"] for finding in second.findings("chat")], LONG, equals=["critical"])
    assert second.logs(serving="starting") == []


def test_auth_that_has_gone_is_still_reported_and_then_recovers(
    cluster, namespace, gateway, engine, start_operator
):
    service = cluster.apply(*objects.llm_stack(namespace, "chat"))
    guard = gateway.when().reply(401)
    first = start_operator()
    wait_for(lambda: first.reasons("chat"), LONG, equals=["ProbeUnauthorized"])
    guard.mend()
    wait_for(lambda: cluster.events(service, "AuthNotEnforced"), LONG)

    first.kill()
    second = start_operator()

    wait_for(
        lambda: (second.serving("chat"), second.reasons("chat")), LONG, equals=("ok", ["AuthNotEnforced"])
    )
    gateway.when().reply(401)
    [recovered] = wait_for(lambda: cluster.events(service, "Recovered"), LONG)
    assert recovered["note"].startswith("It refuses requests without a credential again")
