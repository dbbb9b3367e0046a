"""What a capture proves, and what it does not."""

import json
from pathlib import Path

import pytest

from llm_health.text import rfc3339
from tests.capture.scenes import (
    CONTROLLER_POD,
    HOUR,
    TAKEN,
    check,
    crashing,
    healthy,
    platform,
    reasons,
    states,
    stored,
)
from tests.logs.crashes import FAILING, KV_CACHE, engine_fails, lines, traceback
from tests.logs.samples import failures, log, plain
from tests.rig import call_cli, crds, objects
from tests.rig.must_gather import IMAGE, as_list, as_yaml, must_gather, section, timestamp, write

CONTROLLER_LOG = f"kserve/{CONTROLLER_POD}/manager/current"
NO_POOL = 'no matches for kind "InferencePool" in version "inference.networking.k8s.io/v1"'


@pytest.fixture
def gather(tmp_path):
    return lambda bodies, logs={}, times=(TAKEN - 5, TAKEN): must_gather(tmp_path, bodies, times, logs)


def message(result):
    [finding] = result.json["findings"]
    return finding["message"]


def test_a_healthy_cluster_of_long_ago_is_unverified_and_not_dead(gather):
    resting = stored(
        *objects.llm_stack("llm", "off", stopped=True), *objects.llm_stack("llm", "zero", replicas=0)
    )
    result = check(gather([*platform(), *healthy(), *resting]))
    assert (result.code, reasons(result)) == (3, [])
    assert states(result) == {"fine": ("unknown", "ok"), "off": ("stopped", "ok"), "zero": ("idle", "ok")}
    assert result.json["capture"] == {"time": rfc3339(TAKEN), "timeFrom": "timestamp"}


@pytest.mark.parametrize(("lease_age", "took", "down"), [(2, 5, False), (900, 5, True), (900, 901, False)])
def test_a_lease_is_judged_by_when_it_may_have_been_read(gather, lease_age, took, down):
    result = check(gather([*platform(lease_age), *healthy()], times=(TAKEN - took, TAKEN)))
    assert reasons(result) == [("ControllerDown", "llmisvc-controller-manager")] * down


def test_the_clusters_clock_beats_the_clients(gather):
    root = gather(healthy())
    write(root / "timestamp", timestamp(TAKEN + HOUR))
    write(root / IMAGE / "timestamp", "2026-09-21 16:14:00.5 +0200 CEST m=+1.0\r\n")
    assert check(root).json["capture"]["time"] == "2026-09-21T14:14:00Z"


def test_at_moves_the_clock_and_a_time_in_the_future_does_not(tmp_path):
    later = rfc3339(TAKEN + HOUR)
    stack = objects.llm_stack("llm", "chat", ready=False, annotations={"llm-health/silence-until": later})
    path = write(tmp_path / "a.yaml", as_yaml(as_list(stored(*stack, age=0))))

    then, afterwards = check(path), check(path, flags=["--at", later])

    assert (then.code, states(then), then.json["capture"]["timeFrom"]) == (
        3,
        {"chat": ("starting", "progressing")},
        "latest",
    )
    assert reasons(afterwards) == [("StartupStalled", "chat")]
    assert afterwards.json["capture"] == {"time": later, "timeFrom": "at"}


def unrouted():
    failing = {"HTTPRoutesReady": ("WaitingForGateway", "")}
    return stored(objects.llm_service("llm", "chat", failing=failing, via=objects.gateway(), age=HOUR))


@pytest.mark.parametrize(
    ("routes", "serving"),
    [
        (None, "unknown"),
        ("namespaces/other/gateway.networking.k8s.io/httproutes.yaml", "unknown"),
        ("namespaces/llm/gateway.networking.k8s.io/httproutes.yaml", "down"),
        (
            "namespaces/llm/httproutes.gateway.networking.k8s.io/httproutes.gateway.networking.k8s.io.yaml",
            "down",
        ),
    ],
)
def test_only_a_kind_that_was_collected_there_can_be_missing(gather, routes, serving):
    root = gather(unrouted())
    if routes:
        write(root / IMAGE / routes, "apiVersion: v1\nitems: null\nkind: List\n")
    result = check(root)
    assert (states(result)["chat"][0], reasons(result)) == (serving, [("StartupStalled", "chat")])
    assert ("httproutes from llm" in " ".join(result.json["unseen"])) == (serving == "unknown")


def discovery(*names):
    groups = [
        {
            "metadata": {"name": name.partition(".")[2]},
            "versions": [
                {"version": crds.OWN[name][1][0], "resources": [{"resource": name.partition(".")[0]}]}
            ],
        }
        for name in names
    ]
    return {"apiVersion": "apidiscovery.k8s.io/v2", "kind": "APIGroupDiscoveryList", "items": groups}


ALL_BUT_POOLS = [name for name in crds.ALL if name != crds.POOLS]


@pytest.mark.parametrize(
    ("documents", "missing"),
    [
        ([], False),
        ([discovery(*ALL_BUT_POOLS)], True),
        ([discovery(*crds.ALL)], False),
        ([as_list(crds.load("own")[name] for name in ALL_BUT_POOLS)], True),
        ([as_list([crds.load("own")[crds.SERVICES]])], False),
        ([crds.load("own")[name] for name in ALL_BUT_POOLS], False),
    ],
    ids=["nothing", "discovery", "discovery with it", "all CRDs", "a list of some", "some by name"],
)
def test_a_crd_is_missing_only_where_all_were_listed(gather, documents, missing):
    root = gather(stored(*objects.llm_stack("llm", "chat", scheduler=True, age=HOUR)))
    for number, document in enumerate(documents):
        write(root / IMAGE / f"{number}.yaml", as_yaml(document))
    assert reasons(check(root)) == [("CRDMissing", crds.POOLS)] * missing


def failing(error, name="chat"):
    conditions = {"InferencePoolReady": ("SchedulerReconcileError", error)}
    return stored(*objects.llm_stack("llm", name, failing=conditions, age=HOUR))


def test_one_cause_in_the_status_and_in_the_log_is_reported_once(gather):
    result = check(gather([*platform(), *failing(NO_POOL)], {CONTROLLER_LOG: log(failures(NO_POOL))}))
    assert reasons(result) == [("CRDMissing", crds.POOLS), ("ReconcileFailing", "chat")]
    assert json.dumps(result.json).count("no matches for") == 1


def test_the_log_supplies_the_cause_that_no_status_has(gather):
    service = objects.llm_service("llm", "chat")
    del service["status"]
    result = check(gather([*platform(), *stored(service)], {CONTROLLER_LOG: log(failures("quota is spent"))}))
    assert reasons(result) == [("ReconcileNotObserved", "chat")]
    assert "From its controller's log: Its reconcile failed 3 times" in message(result)
    assert "llm-health logs" not in message(result)


@pytest.mark.parametrize(
    ("name", "at", "found"),
    [("fine", 0, True), ("fine", -1800, False), ("deleted", 0, False)],
    ids=["it goes on", "it has ended", "the object is gone"],
)
def test_a_failure_that_only_the_log_shows(gather, name, at, found):
    result = check(
        gather([*platform(), *healthy()], {CONTROLLER_LOG: log(failures("boom", name=name, at=at))})
    )
    assert reasons(result) == [("ReconcileFailing", name)] * found
    assert states(result)["fine"][1] == ("stuck" if found else "ok")


@pytest.mark.parametrize("down", [True, False])
def test_a_controllers_crash_counts_while_it_is_down(gather, down):
    crash = log([plain("unable to create controller", "no certificate", logger="setup")])
    logs = {CONTROLLER_LOG.replace("current", "previous"): crash}
    result = check(gather([*platform(ready=int(not down)), *healthy()], logs))
    assert reasons(result) == [("ControllerDown", "llmisvc-controller-manager")] * down
    assert not down or "no certificate" in message(result)


CUT_BEFORE_THE_CAUSE = engine_fails(KV_CACHE)[-2048:]
POD = "chat-kserve-1"


@pytest.mark.parametrize(
    ("path", "content"),
    [
        (f"namespaces/llm/pods/{POD}/main/main/logs/previous.log", engine_fails(KV_CACHE)),
        (f"namespaces/llm/pods/{POD}/main/logs/current.log", engine_fails(KV_CACHE)),
        (f"artifacts/llm_{POD}_main.log", engine_fails(KV_CACHE)),
        (f"artifacts/pod-{POD}-main.log", engine_fails(KV_CACHE)),
        ("all.log", lines(f"[pod/{POD}/main] {line}" for line in engine_fails(KV_CACHE).splitlines())),
        (
            f"llm/{POD}/logs.txt",
            section(f"llm/{POD}/sidecar", FAILING["gpu memory"][0])
            + section(f"llm/{POD}/main", engine_fails(KV_CACHE)),
        ),
    ],
    ids=["must-gather", "must-gather by kubectl", "named after its pod", "with dashes", "prefixes", "dump"],
)
def test_a_crashing_pods_log_supplies_the_cause(gather, path, content):
    root = gather(crashing(message=CUT_BEFORE_THE_CAUSE))
    assert message(check(root)).endswith(f"Run: kubectl logs -n llm {POD} -c main --previous")

    write(root / path, content)
    write(root / f"namespaces/other/pods/{POD}/main/main/logs/previous.log", FAILING["gpu memory"][0])

    said = message(check(root))
    assert "2.15 GiB KV cache is needed" in said
    assert "Lower --max-model-len" in said


def test_the_run_that_crashed_beats_the_one_that_is_under_way(gather):
    logs = {
        f"llm/{POD}/main/current": lines(traceback("ImportError: x")),
        f"llm/{POD}/main/previous": engine_fails(KV_CACHE),
    }
    assert "KV cache is needed" in message(check(gather(crashing(), logs)))


@pytest.mark.parametrize("in_one_file", [True, False])
def test_a_dump_has_no_models_and_still_shows_their_pods(tmp_path, in_one_file):
    pod = {key: value for key, value in crashing()[-1].items() if key not in ("apiVersion", "kind")}
    pods = json.dumps({"kind": "PodList", "apiVersion": "v1", "items": [pod]}, indent=4) + "\n"
    logs = section(f"llm/{POD}/main", engine_fails(KV_CACHE))
    files = {"dump.txt": pods + logs} if in_one_file else {"llm/pods.json": pods, f"llm/{POD}/logs.txt": logs}
    paths = [write(tmp_path / name, content) for name, content in files.items()]

    result = check(paths[0] if in_one_file else tmp_path)

    assert (result.code, reasons(result), result.json["targets"]) == (1, [("ProcessFailing", "chat")], [])
    assert "KV cache is needed" in message(result)


def test_a_capture_without_models_is_no_all_clear(gather):
    result = check(gather(platform()))
    assert (result.code, "LLMInferenceService" in result.json["unseen"][0]) == (3, True)


def test_a_lost_pod_is_an_outage_before_it_is_a_stuck_reconcile(gather):
    service, _, route = objects.llm_stack("llm", "chat", ready=False, age=30)
    result = check(
        gather(stored(service, route, objects.workload_deployment("llm", "chat", ready=0, fell=True)))
    )
    assert (result.code, states(result)) == (1, {"chat": ("down", "progressing")})
    assert "has no ready pod" in message(result)


def test_explain_finds_its_namespace_and_claims_no_request(gather):
    root = gather([*platform(), *crashing(), *healthy("twin"), *healthy("twin", "other")])

    result, twins = (
        call_cli("explain", f"llmisvc/{n}", "--from", root, "-o", "json") for n in ("chat", "twin")
    )

    marks = {step["layer"]: step["state"] for step in result.json["path"]}
    assert (marks["route"], marks["gateway"], marks["engine"], result.json["curl"]) == (
        "ok",
        "unknown",
        "broken",
        "",
    )
    assert (twins.code, "in llm, other; choose with -n" in twins.stderr) == (2, True)


@pytest.mark.parametrize("output", ["table", "junit", "markdown"])
def test_what_no_api_server_has_checked_stays_text(gather, output):
    bodies = crashing()
    bodies[-1]["status"]["containerStatuses"][0]["name"] = "\x1b[2J; rm -rf"
    bodies[0]["metadata"] |= {"labels": ["odd"], "annotations": {"llm-health/task": 7}, "finalizers": 7}
    result = call_cli("check", "--from", gather(bodies), "-o", output)
    assert (result.code, "\x1b" in result.stdout) == (1, False)
    assert rfc3339(TAKEN) in result.stdout + result.stderr


def test_at_does_not_age_a_lease(tmp_path):
    path = write(tmp_path / "a.yaml", as_yaml(as_list([*platform(), *healthy()])))
    assert reasons(check(path, flags=["--at", rfc3339(TAKEN + HOUR)])) == []


@pytest.mark.parametrize("appended", [True, False])
def test_two_namespaces_say_nothing_of_a_third(tmp_path, appended):
    hooks = stored(objects.webhook_configuration(objects.webhook_service("kserve")))
    parts = [[*healthy("a", ns), *stored(objects.webhook_service(ns))] for ns in ("llm", "other")] + [hooks]
    lists = parts if appended else [[body for part in parts for body in part]]
    result = check(write(tmp_path / "a.yaml", "".join(as_yaml(as_list(each)) for each in lists)))
    assert (reasons(result), len(result.json["targets"])) == ([], 2)


@pytest.mark.parametrize("collected", [True, False])
def test_a_stuck_migration_gets_its_cause_from_the_log_however_old(gather, collected):
    error = 'ExternalProvider "gpt" is invalid: spec.auth.type: Unsupported value: "apikey"'
    about = {"controllerGroup": "maas.opendatahub.io", "controllerKind": "ExternalModel"}
    logged = log(
        each | about for each in failures(error, name="gpt", at=-1800, controller="legacy-migration")
    )
    others = [objects.external_model("llm", "other"), objects.external_provider("llm", "other")] * collected
    root = gather(
        stored(objects.legacy_model("llm", "gpt"), *others),
        {"openshift-ingress/payload-processing-1/main/current": logged},
    )

    [finding] = check(root, flags=["gpt"]).json["findings"]

    assert (finding["reason"], finding["layer"], "spec.auth.type" in finding["message"]) == (
        "MigrationStuck",
        "crd",
        True,
    )


def test_a_nameless_log_goes_to_the_one_model_that_crashes(gather, tmp_path_factory):
    result = check(
        gather(crashing()), write(tmp_path_factory.mktemp("logs") / "a.log", engine_fails(KV_CACHE))
    )
    assert "KV cache is needed" in message(result)


def test_what_kserves_own_controller_wrote():
    """`classic.yaml` is from a cluster with KServe's controller and no Knative, less its pods' specs."""
    result = check(Path(__file__).with_name("classic.yaml"))
    assert states(result) == {
        "knative": ("starting", "stuck"),
        "misnamed": ("starting", "stuck"),
        "rolls": ("unknown", "stuck"),
        "slow": ("starting", "progressing"),
        "resting": ("stopped", "ok"),
    }
    assert reasons(result) == [
        ("ReconcileFailing", "knative"),
        ("ReferenceMissing", "misnamed"),
        ("RolloutStalled", "rolls"),
    ]


@pytest.mark.parametrize("proven", [False, True])
def test_a_controller_and_its_log_count_only_where_a_tenant_cannot_have_put_them(tmp_path, proven):
    deployment = objects.controller_deployment("serving", ready=0, age=HOUR)
    proof = [objects.webhook_configuration(objects.webhook_service("serving"))] * proven
    bodies = [*stored(objects.gateway(), deployment, *proof), *healthy()]
    logs = {f"serving/{CONTROLLER_POD}/manager/current": log(failures(NO_POOL))}
    found = {reason for reason, _ in reasons(check(must_gather(tmp_path, bodies, [TAKEN], logs)))}
    assert found == ({"ControllerDown", "CRDMissing"} if proven else set())


def test_it_shows_restarts_and_the_broken_node_under_them(gather):
    *_, pod = bodies = healthy()
    for ended in (1800, 300):
        objects.set_ready(objects.restart(objects.on_node(pod, "gpu-1"), ended=ended), age=ended - 60)
    node = objects.node("gpu-1", objects.condition("KernelDeadlock", True, "DockerHung", "task blocked"))
    result = check(gather([*platform(), *bodies, *stored(node)]))
    assert (result.code, reasons(result)) == (1, [("EngineRestarting", "fine")])
    assert "Its node gpu-1 is broken: its condition KernelDeadlock is True" in message(result)
    assert message(result).endswith("--previous")


@pytest.mark.parametrize(("age", "command"), [(HOUR, ["check"]), (700, ["explain", "llmisvc/chat"])])
def test_pods_that_were_evicted_before_the_one_that_loads_are_quoted(tmp_path, age, command):
    stack = objects.llm_stack("llm", "chat", ready=False, age=age)
    evicted = [objects.pod(stack[1], number, ready=False, age=200 * number) for number in (2, 3)]
    for pod in evicted:
        pod["status"] |= {"phase": "Failed", "reason": "Evicted", "message": "Its volume is over its limit"}
    bodies = [*stored(*stack, *evicted, age=age), *stored(objects.pod(stack[1], ready=False, age=5), age=5)]
    path = write(tmp_path / "all.yaml", as_yaml(as_list([*platform(), *bodies])))

    result = call_cli(*command, "--from", path, "-o", "json")

    assert "is loading, and 2 pods before it failed (Evicted): Its volume is over its limit" in result.stdout


@pytest.mark.parametrize(
    "headers", [[], [{"name": "x-blocked", "value": "true"}]], ids=["shadowed", "header"]
)
def test_a_rule_with_no_backend_that_clients_do_not_meet_is_no_outage(tmp_path, headers):
    bodies = healthy()
    path = {"type": "PathPrefix", "value": "/llm/fine/v1/chat/completions"}
    bodies[2]["spec"]["rules"].append({"matches": [{"path": path, "headers": headers}]})

    assert reasons(check(write(tmp_path / "all.yaml", as_yaml(as_list([*platform(), *bodies]))))) == []


@pytest.mark.parametrize(
    ("path", "found"), [("/v1/chat/completions", ["RouteMissing"]), ("/v1/responses", [])]
)
def test_a_rule_for_completions_that_has_no_backend_is_named(tmp_path, path, found):
    bodies = healthy()
    for rule in bodies[2]["spec"]["rules"]:
        if rule["matches"][0]["path"]["value"].endswith(path):
            del rule["backendRefs"]

    result = check(write(tmp_path / "all.yaml", as_yaml(as_list([*platform(), *bodies]))))

    assert [each["reason"] for each in result.json["findings"]] == found
    assert ("/llm/fine/v1/chat/completions in its HTTPRoute" in result.stdout) == bool(found)
