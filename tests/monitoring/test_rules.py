"""When each alert fires, to the evaluation. An outage fires after 120 s, and a warning after 300 s."""

import pytest

from llm_health.model.findings import Reason, Subject
from tests.monitoring.story import (
    CONTROLLER,
    CRD,
    END,
    GATEWAY,
    NODE,
    PROVIDER,
    STEP,
    WEBHOOK,
    Process,
    Story,
    firing,
    identity,
    model,
    promtool,
    rules,
    samples,
)

CHAT = model()
FIFTY = [model(f"m{number}") for number in range(50)]
MIGRATED = Subject("inference.opendatahub.io", "ExternalModel", "llm", "gpt")
LEGACY = MIGRATED._replace(group="maas.opendatahub.io")
OWNERS = {"metrics": {"labels": ["example.com/team", "tier"]}}
NARROW = {"config": OWNERS, "critical": {"namespaces": ["prod"], "labels": {"tier": "gold"}}}

# In each, the first leader is gone at 900 and the next one leads from 990.
HANDOVERS = {
    "new pod": [Process(end=900), Process("b", start=960, leads=990)],
    "same pod": [Process(end=900), Process(start=990, leads=990)],
    "standby": [Process(end=900), Process("b", leads=990)],
}


@pytest.fixture
def fires(tmp_path):
    return lambda story, *expected, **values: promtool(
        tmp_path, [story], [rules(**values)], firing(*expected)
    )


def test_every_reason_has_its_alert(fires):
    shared = {
        ("CRDMissing", "critical"): (CRD, "LLMCRDMissingCritical"),
        ("CRDMissing", "warning"): (CRD, "LLMCRDMissing"),
        ("ControllerDown", "critical"): (CONTROLLER, "LLMControllerDownCritical"),
        ("ControllerDown", "warning"): (CONTROLLER, "LLMControllerDown"),
        ("WebhookUnavailable", "warning"): (WEBHOOK, "LLMWebhookUnavailable"),
        ("GatewayDown", "critical"): (GATEWAY, "LLMGatewayDown"),
        ("NodeUnhealthy", "critical"): (NODE, "LLMNodeUnhealthyCritical"),
        ("NodeUnhealthy", "warning"): (NODE, "LLMNodeUnhealthy"),
        ("CertificateExpiring", "warning"): (GATEWAY, "LLMCertificateExpiring"),
    }
    reasons = list(Reason)
    reconcile = reasons[: reasons.index(Reason.ROUTE_MISSING)]
    route = reasons[len(reconcile) : reasons.index(Reason.PROBE_UNAUTHORIZED)]
    rows = shared | {(reason, "warning"): (CHAT, "LLMReconcileStuck") for reason in reconcile}
    rows |= {(reason, "critical"): (CHAT, "LLMModelDown") for reason in route}
    rows |= {(reason, "warning"): (CHAT, "LLMModelDegraded") for reason in route}
    rows["AuthNotEnforced", "warning"] = (CHAT, "LLMAuthNotEnforced")
    story, expected = Story(), []
    for (reason, severity), (subject, alert) in rows.items():
        name = f"{reason}-{severity}"
        story.finding(subject._replace(name=name), reason, severity, 600, 1200)
        expected.append((alert, name, 720 if severity == "critical" else 900, 1200))
    fires(story, *expected)
    about_ourselves = {r for r in reasons if r.startswith("Probe")} | {"WatchFailing", "ObjectUnreadable"}
    # The operator never reports the last.
    assert set(reasons) - {reason for reason, _ in rows} == about_ourselves | {
        "AnnotationInvalid",
        "ModelNameConflict",
        "ProcessFailing",
    }


def test_a_quiet_target_a_blip_and_an_info_finding_fire_nothing(fires):
    story = Story()
    for state in ("stopped", "idle"):
        story.state(model(state), 0, serving=state)
        story.stuck(model(state), 0)
    story.down(model("silenced"), 0)
    story.stuck(model("silenced"), 0)
    story.state(model("silenced"), 0, silenced=True)
    story.down(model("blip"), 600, 720)
    story.degraded(model("blip"), 900, 1200)
    story.state(model("opted-out"), 0, serving="unknown")
    story.finding(model("blip"), "AnnotationInvalid", "info", 0)
    fires(story)


def dead_gateway(story, models, start=600, end=1500, cause=None):
    """Its models turn down before it opens, and half of them are still down well after it closes."""
    story.finding(GATEWAY, "GatewayDown", "critical", start + 60, end, cause=cause)
    for number, subject in enumerate(models):
        lag = number % 2
        story.down(subject, start + lag * 30, start + 60, layer="gateway")
        story.down(subject, start + 60, end, layer="gateway", cause=cause or GATEWAY)
        story.down(subject, end, end + lag * 90, layer="gateway")


def test_a_dead_gateway_pages_once_beside_models_with_faults_of_their_own(fires):
    story = Story()
    dead_gateway(story, FIFTY)
    story.down(model("meanwhile"), 900, layer="engine")
    # The Gateway's failure hides this one's, which must not pass for a recovery.
    story.down(model("before"), 0, 660, layer="engine")
    story.down(model("before"), 660, 1500, "RouteUnreachable", layer="gateway", cause=GATEWAY)
    story.down(model("before"), 1500, layer="engine")
    fires(
        story,
        ("LLMGatewayDown", "gateway", 780, 1500),
        ("LLMModelDown", "meanwhile", 1020, END),
        ("LLMModelDown", "before", 120, END),
    )


def test_a_chain_of_causes_pages_at_its_root(fires):
    story = Story()
    story.finding(CRD, "CRDMissing", "critical", 660, 1500)
    story.finding(CONTROLLER, "ControllerDown", "critical", 660, 1500, cause=CRD)
    dead_gateway(story, FIFTY, cause=CONTROLLER)
    fires(story, ("LLMCRDMissingCritical", "crd", 780, 1500))


def test_a_dead_controller_is_one_warning(fires):
    story = Story()
    story.finding(CONTROLLER, "ControllerDown", "warning", 660, 1800)
    for subject in FIFTY:
        story.stuck(subject, 900, 1800, cause=CONTROLLER)
        story.stuck(subject, 1800, 1920)
    story.stuck(CHAT, 900, reason="ReferenceMissing")
    fires(story, ("LLMControllerDown", "controller", 960, 1800), ("LLMReconcileStuck", "chat", 1200, END))


def test_a_dead_provider_pages_once_until_it_alone_is_silenced(fires):
    story = Story()
    story.down(PROVIDER, 600, reason="ProviderUnavailable")
    story.state(PROVIDER, 1500, silenced=True)
    for subject in FIFTY:
        story.down(subject, 600, reason="ProviderUnavailable", cause=PROVIDER)
    models = [("LLMModelDown", subject.name, 1620, END) for subject in FIFTY]
    fires(story, ("LLMModelDown", "provider", 720, 1500), *models)


def test_a_cause_that_does_not_page_silences_no_page(fires):
    story = Story()
    story.finding(GATEWAY, "CertificateExpiring", "warning", 0)
    story.finding(CRD, "CRDMissing", "warning", 0)
    story.stuck(PROVIDER, 0)
    causes = {"a": GATEWAY, "b": CRD, "c": PROVIDER, "d": CONTROLLER}
    for name, cause in causes.items():
        story.down(model(name), 600, cause=cause)
    fires(
        story,
        ("LLMCertificateExpiring", "gateway", 300, END),
        ("LLMCRDMissing", "crd", 300, END),
        ("LLMReconcileStuck", "provider", 300, END),
        *(("LLMModelDown", name, 720, END) for name in causes),
    )


def test_a_legacy_model_fires_only_in_place_of_its_twin(fires):
    story = Story()
    story.down(MIGRATED, 600)
    story.down(LEGACY, 600, cause=MIGRATED)
    story.state(MIGRATED, 1500, silenced=True)
    fires(story, ("LLMModelDown", "gpt", 720, 1500), ("LLMModelDown", "gpt", 1620, END))


@pytest.mark.parametrize("handover", HANDOVERS)
def test_alerts_outlast_a_change_of_reason_and_of_leader(fires, handover):
    story = Story(*HANDOVERS[handover])
    story.target(CHAT, label_tier="gold")
    story.down(CHAT, 300, 600, layer="engine")
    story.down(CHAT, 600, 900, "RouteError", layer="gateway")
    story.state(CHAT, 900, 1110, serving="unknown")
    story.down(CHAT, 1110, 1200, "RouteUnreachable")
    story.degraded(model("slow"), 300, 900)
    story.degraded(model("slow"), 1110, 1800)
    story.stuck(model("stuck"), 300, 900)
    story.state(model("stuck"), 900, 1320, reconcile="progressing")
    story.stuck(model("stuck"), 1320, 1800)
    dead_gateway(story, FIFTY, 300, 900)
    for subject in FIFTY:
        story.state(subject, 900, 1080, serving="unknown")
    dead_gateway(story, FIFTY, 1080, 1800)
    fires(
        story,
        ("LLMModelDown", "chat", 420, 1200),
        ("LLMModelDegraded", "slow", 600, 1800),
        ("LLMReconcileStuck", "stuck", 600, 1800),
        ("LLMGatewayDown", "gateway", 480, 1800),
        config=OWNERS,
    )


def test_two_leaders_at_once_make_one_alert(fires):
    story = Story(Process(end=990), Process("b", start=900, leads=900))
    story.down(CHAT, 300, 1200)
    fires(story, ("LLMModelDown", "chat", 420, 1200), config=OWNERS)


def test_a_new_leader_resolves_what_it_refutes_at_once_and_the_rest_when_settled(fires):
    story = Story(*HANDOVERS["new pod"])
    story.target(model("deleted"), end=900)
    news = {state: {"serving": state} for state in ("ok", "stopped", "idle")} | {
        "silenced": {"silenced": True}
    }
    for name in (*news, "unknown", "deleted"):
        story.down(model(name), 300, 900)
    for name in (*news, "unknown"):
        story.state(model(name), 900, serving="unknown")
        story.state(model(name), 1050, **news.get(name, {}))
    story.stuck(CHAT, 300, 900)
    story.finding(GATEWAY, "GatewayDown", "critical", 300, 900)
    # It had not fired yet, and nothing confirms it.
    story.down(model("pending"), 840, 900)
    story.state(model("pending"), 900, serving="unknown")
    fires(
        story,
        *(("LLMModelDown", name, 420, 1050) for name in news),
        ("LLMModelDown", "deleted", 420, 990),
        ("LLMReconcileStuck", "chat", 600, 990),
        ("LLMModelDown", "unknown", 420, 1410),
        ("LLMGatewayDown", "gateway", 420, 1410),
    )


def test_narrowing_leaves_the_rest_as_warnings(fires):
    story = Story()
    story.target(model("gold"), label_tier="gold")
    story.target(model("tin"), label_tier="tin")
    for subject in (model("gold"), model("tin"), model("prod", "prod"), model("preprod", "preprod")):
        story.down(subject, 600, 1200)
    dead_gateway(story, FIFTY)
    story.finding(CONTROLLER, "ControllerDown", "critical", 600, 1200)
    fires(
        story,
        *(("LLMModelDown", name, 720, 1200) for name in ("gold", "prod")),
        *(("LLMLowPriorityDown", name, 720, 1200) for name in ("tin", "preprod")),
        ("LLMLowPriorityDown", "gateway", 780, 1500),
        ("LLMControllerDownCritical", "controller", 720, 1200),
        **NARROW,
    )


def test_the_cause_of_a_critical_model_pages_for_it(fires):
    story = Story()
    dead_gateway(story, [*FIFTY, model("prod", "prod")])
    story.target(model("gold"), label_tier="gold")
    story.down(PROVIDER, 600, 1500)
    story.down(model("gold"), 600, 1200, cause=PROVIDER)
    story.down(model("tin"), 600, 1500, cause=PROVIDER)
    fires(story, ("LLMGatewayDown", "gateway", 780, 1500), ("LLMModelDown", "provider", 720, 1500), **NARROW)


@pytest.mark.parametrize(
    ("namespace", "alert"), [("prod", "LLMNodeUnhealthyCritical"), ("llm", "LLMLowPriorityDown")]
)
def test_a_broken_node_is_one_alert_with_the_priority_of_its_models(fires, namespace, alert):
    story = Story()
    story.finding(NODE, "NodeUnhealthy", "critical", 600, 1200)
    for subject in (CHAT, model("code", namespace)):
        story.down(subject, 600, 1200, cause=NODE)
    fires(story, (alert, "node", 720, 1200), **NARROW)


def test_an_absent_operator_warns_and_resolves_nothing(fires):
    story = Story(Process(end=900), Process("b", start=1800, leads=1800))
    story.down(CHAT, 300, 900)
    fires(story, ("LLMHealthAbsent", None, 1200, 1800), ("LLMModelDown", "chat", 420, 1800))


def test_leaderless(fires):
    fires(Story(Process(leads=900), Process("b", leads=END)), ("LLMHealthLeaderless", None, 300, 900))


def test_blind(fires):
    story = Story(*HANDOVERS["new pod"])
    for resource in ("a", "b"):
        story.series("watch_up", {"resource": resource}, 0, 300, 1500)
        story.series("watch_up", {"resource": resource}, 1, 1500)
    story.finding(CRD, "WatchFailing", "warning", 300, 1500)
    fires(story, ("LLMHealthBlind", None, 600, 1500))


@pytest.mark.parametrize(("targets", "expected"), [(5, [("LLMHealthNotProbing", None, 1500, 1800)]), (0, [])])
def test_not_probing(fires, targets, expected):
    story = Story()
    story.series("probed_targets", {}, targets, 0)
    for now in range(0, END, STEP):
        story.series("last_probe_timestamp_seconds", {}, 600 if 600 < now < 1800 else now, now, now + STEP)
    fires(story, *expected)


@pytest.mark.parametrize("reason", ["ProbeUnauthorized", "ProbeUnsupported"])
@pytest.mark.parametrize(
    ("refusing", "expected"), [(12, []), (13, [("LLMHealthModelsUnverified", None, 1800, 2700)])]
)
def test_the_unverified_share_counts_only_models_that_should_be_verified(fires, reason, refusing, expected):
    story = Story(Process(end=2010), Process("b", start=2100, leads=2100))
    for subject in FIFTY:
        story.target(subject)
        story.state(subject._replace(namespace="parked"), 0, serving="stopped")
    story.state(FIFTY[-1], 0, serving="unknown")
    story.state(PROVIDER, 0, serving="unknown")
    for subject in FIFTY[:refusing]:
        story.unverified(subject, reason, "info", 0, 2700)
    fires(story, *expected)


def test_an_expired_key_is_one_warning(fires):
    story = Story()
    for subject in FIFTY:
        story.unverified(subject, "ProbeUnauthorized", "warning", 600, 1500)
    fires(story, ("LLMHealthLockedOut", None, 900, 1500))


@pytest.mark.parametrize(("models", "values"), [([CHAT], {}), (FIFTY, {}), (FIFTY, NARROW)])
def test_a_missing_ca_is_one_warning_however_long_it_lasts(fires, models, values):
    story = Story()
    for subject in models:
        story.unverified(subject, "ProbeUntrusted", "warning", 300, 2700)
    fires(story, ("LLMHealthCAMissing", None, 600, 2700), **values)


def test_the_warning_of_a_missing_ca_names_the_value_to_set():
    [alert] = [rule for rule in rules()["groups"][0]["rules"] if rule.get("alert") == "LLMHealthCAMissing"]
    assert "extraCA" in alert["annotations"]["description"]


@pytest.mark.parametrize(
    ("since", "given", "expected"),
    [
        (300, False, [("LLMHealthCAMissing", None, 600, END)]),
        (300, True, [("LLMHealthCAMissing", None, 600, 1050)]),
        (720, True, []),
    ],
)
def test_a_restart_ends_the_warning_of_a_missing_ca_only_if_it_brings_the_ca(fires, since, given, expected):
    story = Story(*HANDOVERS["new pod"])
    story.unverified(CHAT, "ProbeUntrusted", "warning", since, 900)
    story.state(CHAT, 900, 1050, serving="unknown")
    if not given:
        story.unverified(CHAT, "ProbeUntrusted", "warning", 1050)
    fires(story, *expected)


def test_a_missing_ca_hides_no_hung_engine_and_spares_a_silenced_model(fires):
    story = Story()
    story.unverified(CHAT, "ProbeUntrusted", "warning", 0, 900)
    story.down(CHAT, 900, layer="engine")
    story.unverified(model("silenced"), "ProbeUntrusted", "warning", 0)
    story.state(model("silenced"), 0, silenced=True)
    fires(story, ("LLMHealthCAMissing", None, 300, 900), ("LLMModelDown", "chat", 1020, END))


@pytest.mark.parametrize("values", [{}, NARROW])
def test_a_service_that_never_served_gets_a_ticket_and_no_page(fires, values):
    story = Story()
    stalled, needy, unrouted = (model(name, "prod") for name in ("stalled", "needy", "unrouted"))
    for subject in (stalled, needy, unrouted):
        story.state(subject, 0, 1200, serving="starting", reconcile="progressing")
        story.state(subject, 1200, serving="down")
    story.stuck(stalled, 300, reason="StartupStalled")
    story.finding(CRD, "CRDMissing", "warning", 0)
    story.stuck(needy, 300, reason="ReconcileFailing", cause=CRD)
    # With no reconcile finding to hold the cause, the route finding stays, as a warning.
    story.finding(unrouted, "RouteMissing", "warning", 1200)
    fires(
        story,
        ("LLMReconcileStuck", "stalled", 600, END),
        ("LLMCRDMissing", "crd", 300, END),
        ("LLMModelDegraded", "unrouted", 1500, END),
        **values,
    )


def test_releases_in_one_prometheus_keep_apart(tmp_path):
    ours, theirs = Story(), Story(Process(end=900), job="llm-health-other")
    ours.down(CHAT, 600, 1500, cause=GATEWAY)
    theirs.finding(GATEWAY, "GatewayDown", "critical", 600)
    expected = firing(
        ("LLMModelDown", "chat", 720, 1500),
        ("LLMGatewayDown", "gateway", 720, END),
        ("LLMHealthAbsent", None, 1200, END),
    )
    promtool(tmp_path, [ours, theirs], [rules(), rules(namespace="other")], expected)


@pytest.mark.parametrize(
    ("runbook", "advice"),
    [
        ("https://example.com/runbook", {"runbook_url": "https://example.com/runbook#llmmodeldown"}),
        ("", {"fix": "Save the log of the failing pod, then delete that pod."}),
    ],
)
def test_labels_name_the_owner_and_annotations_the_reason(tmp_path, runbook, advice):
    story = Story()
    story.target(CHAT, label_example_com_team="search", gateway="ingress/gateway")
    story.down(CHAT, 0, layer="engine", detail="Requests hang.")
    labels = {"job": "llm-health", "namespace": "llm-health", "severity": "critical"}
    alert = {
        "exp_labels": labels | identity(CHAT) | {"label_example_com_team": "search"},
        "exp_annotations": {
            "summary": "LLMInferenceService llm/chat is down",
            "description": "RouteTimeout, layer engine. Requests hang. Run: kubectl get pods",
            **advice,
            "reason": "RouteTimeout",
            "layer": "engine",
        },
    }
    check = {"alertname": "LLMModelDown", "eval_time": "5m", "exp_alerts": [alert]}
    promtool(tmp_path, [story], [rules(config=OWNERS, runbookURL=runbook)], alerts=[check])


def test_outages_that_recur_are_one_page_that_stays(fires):
    story = Story()
    for start in range(600, END, 210):
        story.down(CHAT, start, start + 60, failing=True)
        story.degraded(CHAT, start + 60, start + 210, "RouteFlaky", failing=True)
    fires(story, ("LLMModelFailing", "chat", 720, END))


@pytest.mark.parametrize(("values", "alert"), [({}, "LLMModelFailing"), (NARROW, "LLMLowPriorityDown")])
def test_a_model_that_loses_many_requests_is_one_alert_and_obeys_the_selection(fires, values, alert):
    story = Story()
    story.requests(CHAT, lambda now: 0.5)
    story.degraded(CHAT, 60, END, "RouteFlaky", failing=True)
    fires(story, (alert, "chat", 180, END), **values)


def test_a_silenced_gateway_and_a_change_of_words_page_nobody(fires):
    story = Story()
    story.finding(GATEWAY, "GatewayDown", "critical", 0, silenced=True)
    story.down(CHAT, 0, 900, detail="Requests hang.")
    story.down(CHAT, 900, detail="Requests get status 503.")
    fires(story, ("LLMModelDown", "chat", 120, END))


@pytest.mark.parametrize(
    ("values", "alert"), [({}, "LLMErrorBudgetBurn"), (NARROW, "LLMLowPriorityBudgetBurn")]
)
def test_the_budget_burns_only_where_no_outage_has_paged(fires, values, alert):
    story = Story()
    story.requests(model("half"), lambda now: 0.5)
    story.requests(model("within"), lambda now: 0.03)
    story.requests(model("blip"), lambda now: 60 <= now < 120)
    story.requests(CHAT, lambda now: 300 <= now < 1500)
    story.down(CHAT, 360, 1500)
    # These outages are too short to page, and too far apart to count as recurring.
    story.requests(model("fits"), lambda now: now % 420 < 120)
    for start in range(30, END, 420):
        story.down(model("fits"), start, start + 90)
    outage = "LLMLowPriorityDown" if values else "LLMModelDown"
    # Half of the requests for 18 minutes are 15 hours' worth of a budget of 1%.
    fires(
        story, (alert, "half", 1410, END), (alert, "fits", 2070, END), (outage, "chat", 480, 1500), **values
    )


@pytest.mark.parametrize("window", ["1h", "1d"])
def test_availability_counts_verified_time_and_says_how_much_that_was(tmp_path, window):
    # Of 100 evaluations, 10 miss the operator and 10 prove nothing. Of the other 80, 20 are down.
    story = Story(Process(end=900), Process("b", start=1200, leads=1200))
    story.down(CHAT, 0, 600)
    story.state(CHAT, 1200, 1500, serving="unknown")
    story.state(model("never"), 0, serving="unknown")

    def ratio(name, **expected):
        query = f"round(100 * sum by (name) (llmhealth:{name}:ratio_{window}))"
        return samples(query, END - STEP, [({"name": key}, value) for key, value in expected.items()])

    promtool(
        tmp_path, [story], [rules()], [ratio("availability", chat=75), ratio("verified", chat=80, never=0)]
    )


@pytest.mark.parametrize("successor", [True, False], ids=["another takes over", "no other can"])
def test_a_leader_that_is_cut_off_yields_to_one_that_holds_the_lease(fires, successor):
    story = Story(Process(cut_off=600), *[Process("b", leads=630)] * successor)
    deleted = model("deleted")
    story.target(deleted, end=630)
    story.down(deleted, 540, 630)
    story.down(CHAT, 300, 900)
    if successor:
        fires(story, ("LLMModelDown", "chat", 420, 900))
    else:
        fires(story, ("LLMModelDown", "chat", 420, END), ("LLMModelDown", "deleted", 660, END))
