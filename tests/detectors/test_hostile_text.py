"""Whatever a string of an object, a reply or a log holds, it stays text wherever we show it."""

import io
import json
import re
import shlex
from contextlib import redirect_stdout
from xml.etree import ElementTree

import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from llm_health.cli.formats import junit, markdown
from llm_health.cli.result import Result, Row, grade_of
from llm_health.cli.table import print_report
from llm_health.model.findings import Topic, TopicStatus
from llm_health.model.probing import Round
from llm_health.model.steps import shell_line
from llm_health.report.episodes import Episodes
from llm_health.report.events import EventWriter
from llm_health.report.metrics import Page
from llm_health.report.notes import MAX_NOTE_BYTES, read_note
from llm_health.report.problems import problems
from tests.detectors.world import DAY, HOUR, MINUTE, UNAVAILABLE
from tests.logs.reading import read
from tests.logs.samples import TERMINATING, failures, log, plain
from tests.rig import objects
from tests.rig.metrics import Metrics
from tests.rig.objects import ago, llm_stack, maas, pod

SYNTAX = ["$(id)", "`id`", "; id", "| id", "'", '"', "\\", " --all", "{0}", "[a](https://example.com)"]
SYNTAX += ["![", "*a*", "<b>", "]]>", "&amp;", "@all", " www.example.com"]
CONTROLS = ["\x1b[2J", "\n", "\r", "\0", "\x9b", "\u202e", "\u2028", "\uffff", "Run: id", "Run:\tid"]
# No API server stores one, but a reply or a log may spell it out.
SURROGATE = "\ud800"
CRASHING = {"waiting": "CrashLoopBackOff", "last_exit": "Error", "restarts": 4}
# So many strings are spoiled at a time. One that hides a finding then hides few others.
AT_A_TIME = 4

seeded = settings(
    max_examples=2,
    derandomize=True,
    deadline=None,
    phases=[Phase.generate],
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)


def crashing():
    stack = llm_stack("llm", "chat", ready=False, age=DAY, labels={"team": "search"})
    return [objects.gateway(), *stack, pod(stack[1], **CRASHING)]


def unscheduled():
    service, deployment, _ = llm_stack("llm", "chat", ready=False, age=DAY)
    service["spec"]["baseRefs"] = [{"name": "preset"}]
    return [service, deployment, pod(deployment, unschedulable="no GPU"), objects.llm_config("llm", "preset")]


def failing():
    service = objects.llm_service("llm", "chat", failing={"MainWorkloadReady": ("SomeError", "no")}, age=DAY)
    held = objects.llm_service("llm", "held", deletionTimestamp=ago(HOUR), finalizers=["example.com/hold"])
    return [service, held, objects.controller_deployment("kserve")]


def behind_a_gateway():
    stacks = (llm_stack("llm", name, adapters=["sql"], model_routing=True, age=DAY) for name in ("a", "b"))
    return [objects.gateway(), *(body for stack in stacks for body in stack)]


def external():
    model = objects.external_model("llm", "gpt", failing=("ReconcileFailed", "no"), age=DAY)
    provider = objects.external_provider("llm", "gpt", failing=("ReconcileFailed", "no"), age=DAY)
    return [objects.gateway(), model, objects.http_route(model), provider, objects.legacy_model("llm", "old")]


def classic():
    service = objects.inference_service("llm", "chat", state="fell", age=DAY)
    deployment = objects.predictor_deployment(service, ready=0, age=DAY)
    broken = pod(deployment, waiting="ImagePullBackOff", message="no such image")
    return [service, deployment, broken, objects.classic_route(service)]


def knative():
    service = objects.knative_service("llm", "chat", new=2, failed="it exited", age=DAY)
    return [service, objects.revision_deployment(service)]


def offered():
    ref = objects.model_ref("llm", "front", backend="chat", age=DAY)
    governors = objects.subscription("llm", ref, "Failed"), objects.auth_policy("llm", ref)
    return [objects.llm_service("llm", "chat"), ref, *governors, maas.gateway_policy("Unknown")]


def platform():
    service, processor = objects.webhook_service("kserve"), objects.payload_processor(objects.gateway())
    hooks = service, objects.endpoint_slice(service, ready=False), objects.webhook_configuration(service)
    away = objects.controller_deployment("opendatahub", "maas-controller", ready=0, age=HOUR)
    leaderless = objects.controller_deployment("opendatahub", "odh-model-controller")
    lease = objects.lease("opendatahub", "odh-model-controller.opendatahub.io", age=DAY)
    return [objects.gateway(), *hooks, pod(processor, **CRASHING), processor, away, lease, leaderless]


def warned():
    service = objects.llm_service("llm", "chat", age=DAY, uid="its-uid")
    return [service, objects.warning_event(service, "it fails", count=9, age=HOUR)]


def strings(value):
    if isinstance(value, dict):
        # These only choose who reads the object.
        value = [each for key, each in value.items() if key not in ("apiVersion", "kind")]
    if isinstance(value, list):
        return {found for each in value for found in strings(each)}
    return {value} if isinstance(value, str) else set()


def spoiled(value, chosen, spoil):
    """Every copy of a string changes alike, so that references still hold."""
    if isinstance(value, dict):
        return {key: spoiled(each, chosen, spoil) for key, each in value.items()}
    if isinstance(value, list):
        return [spoiled(each, chosen, spoil) for each in value]
    return spoil(value) if value in chosen else value


def spoilings(data, bodies, controls, at_a_time):
    """Copies in which each string has its turn, with text that a command may hold, and that it may not."""
    syntax, both = ("".join(data.draw(st.permutations(each))) for each in (SYNTAX, SYNTAX + controls))
    order = data.draw(st.permutations(sorted(strings(bodies))))
    for start in range(0, len(order), at_a_time):
        for spoil in (lambda s: s + syntax, lambda s: s + both, lambda s: f"--{s}"):
            yield spoiled(bodies, order[start : start + at_a_time], spoil)


def is_text(output):
    return output.replace("\n", "").isprintable()


def assert_stays_text(findings, verdicts):
    for finding in findings:
        assert finding.message.isprintable()
        _, *commands = finding.message.split("Run: ")
        assert list(map(shlex.split, commands)) == [list(finding.command)] * bool(finding.command)
        unquoted = re.sub(r"""'[^']*'|"'"| \| llm-health logs -$""", "", "".join(commands))
        assert re.fullmatch(r"[-\w@%+=:,./ ]*", unquoted)

        event = Episodes().note(TopicStatus(finding.subject, Topic.ROUTE, finding), 0)
        note = EventWriter(None, "", bool)._body(event, "default")["note"]
        assert note.isprintable()
        assert len(note.encode()) <= MAX_NOTE_BYTES
        # That takes only our own verbs and flags.
        assert read_note(note)[1] == finding.command or len(shell_line(finding.command)) > 500

    result = Result(
        [Row(subject, verdict, grade_of(verdict)) for subject, verdict in verdicts.items()], findings
    )
    with redirect_stdout(io.StringIO()) as terminal:
        print_report(result, [])
    assert is_text(terminal.getvalue())
    shown = re.findall(r"^  \$ (kubectl .*)", terminal.getvalue().replace("\\\n", ""), re.MULTILINE)
    assert sorted(tuple(shlex.split(line)) for line in shown) == sorted(
        f.command for f in findings if f.command
    )

    report = junit(result)
    assert is_text(report)
    tags = {each.tag for each in ElementTree.fromstring(report).iter()}
    assert tags <= {"testsuite", "testcase", "failure", "skipped", "system-out"}

    page = markdown(result)
    blocks = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(page)
    inline = [child.type for block in blocks for child in block.children or ()]
    assert is_text(page)
    assert set(inline) <= {"text", "strong_open", "strong_close"}
    assert inline.count("strong_open") == len(findings)
    code = [tuple(shlex.split(block.content)) for block in blocks if block.type == "code_block"]
    assert code == [finding.command for finding in findings if finding.command]


def judged(world, bodies, reply):
    world.apply(*bodies)
    for case in [case for case in world.evaluator.cases.values() if case.plan and case.plan.endpoints]:
        endpoint = case.plan.endpoints[0]
        attempt = UNAVAILABLE._replace(endpoint=endpoint, url=endpoint.url, detail=reply, status=0)
        for _ in range(world.settings.probe.failure_threshold):
            world.evaluator.note_round(case, case.record.route, Round(world.now, (attempt,)))
    world.wait(6 * MINUTE, step=3 * MINUTE)
    return list(world.evaluator.findings())


@pytest.mark.parametrize(
    "scene",
    [crashing, unscheduled, failing, behind_a_gateway, external, classic, knative, offered, platform, warned],
)
@seeded
@given(data=st.data())
def test_in_objects_and_replies(new_world, scene, data):
    reply = "answered " + "".join(data.draw(st.permutations([*SYNTAX, *CONTROLS, SURROGATE])))
    assert judged(new_world(), scene(), reply), "it must have a finding to spoil"
    for bodies in spoilings(data, scene(), CONTROLS, AT_A_TIME):
        world = new_world(metrics={"labels": ["team"]})
        findings, cases = judged(world, bodies, reply), world.evaluator.cases
        assert_stays_text(findings, {subject: case.verdict for subject, case in cases.items()})

        page = Page()
        page.add_targets(cases.values(), world.settings)
        page.add_findings(findings)
        page.add_problems(problems((Topic.ROUTE, finding) for finding in findings), {})
        metrics = Metrics(page.render().decode())
        assert is_text(metrics.text)
        assert len(metrics.findings()) == len(findings)
        samples = metrics.samples("llmhealth_problem")
        assert all(value.isprintable() for each in samples for value in each.labels.values())


@seeded
@given(data=st.data())
def test_in_logs(data):
    errors = [TERMINATING, 'no matches for kind "Widget" in version "example.com/v1"']
    errors += ['failed calling webhook "guard.example.com": refused']
    records = [each for n, error in enumerate(errors) for each in failures(error, name=f"chat-{n}")]
    records += [plain("problem running manager", "it broke", at=9, logger="setup")]
    assert len(read(log(records))) == 6
    for controls in (CONTROLS, [*CONTROLS, SURROGATE]):
        for each in spoilings(data, records, controls, 1):
            assert_stays_text([counted.finding for counted in read(log(each, json.dumps))], {})
