"""Choosing targets, the formats for pipelines, and a machine that reaches no gateway."""

from xml.etree import ElementTree

from tests.rig import GENERATION, objects

PATIENT = {"timeout": "10s"}


def test_names_kinds_and_labels_choose_the_targets(cluster, namespace, cli):
    for name in ("a", "b", "c"):
        cluster.apply(*objects.llm_stack(namespace, name, labels={"tier": name}))

    def chosen(*args):
        return [
            target["name"] for target in cli("check", *args, "-n", namespace, "-o", "json").json["targets"]
        ]

    assert (chosen("a", "llmisvc/c"), chosen("-l", "tier in (b,c)")) == (["a", "c"], ["b", "c"])
    assert "no model named b in" in cli("check", "a", "externalmodel/b", "-n", namespace).stderr


def test_a_reply_stays_text_in_junit_and_markdown(cluster, namespace, gateway, cli):
    cluster.apply(*objects.llm_stack(namespace, "broken"), *objects.llm_stack(namespace, "fine"))
    cluster.apply(*objects.llm_stack(namespace, "parked", stopped=True))
    gateway.when(suffix=GENERATION, model="broken").reply(500, "![x](y) | @all <b>\x1b")

    junit, markdown = (cli("check", "-n", namespace, "-o", o, probe=PATIENT) for o in ("junit", "markdown"))

    suite = ElementTree.fromstring(junit.stdout)
    assert (junit.code, markdown.code) == (1, 1)
    assert suite.attrib == {"name": "llm-health", "tests": "3", "failures": "1", "skipped": "1"}
    assert suite.find(f"*[@name='{namespace}/broken']/failure").get("type") == "RouteError"
    assert f"| {namespace} | broken | llmisvc | down | ok |" in markdown.stdout
    assert r"!\[x\](y) \| \@all" in markdown.stdout


def test_a_machine_that_connects_to_nothing_accuses_nobody(cluster, namespace, gateway, cli):
    cluster.apply(*objects.llm_stack(namespace, "a"), *objects.llm_stack(namespace, "b"))
    gateway.stop_listening()

    result = cli("check", "-n", namespace, "-o", "json")

    assert (result.code, result.json["findings"]) == (3, [])
    assert [target["serving"] for target in result.json["targets"]] == ["unknown"] * 2
    assert "llm-health status" in result.json["unseen"][-1]
    assert cli("check", "-n", namespace, "--wait", "10m").code == 3


def test_a_pod_that_cannot_start_is_named_at_once(cluster, namespace, gateway, cli):
    service, deployment, route = objects.llm_stack(namespace, "chat", ready=False)
    cluster.apply(service, deployment, route, objects.pod(deployment, unschedulable="Insufficient gpu"))
    gateway.when().reply(503)

    for command in ("check", "explain"):
        result = cli(command, "chat", "-n", namespace, stuck={"after": "5m", "startup": "20m"})
        assert (result.code, "Insufficient gpu" in " ".join(result.stdout.split())) == (1, True)
