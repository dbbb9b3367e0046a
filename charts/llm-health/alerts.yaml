# The alerts, which templates/prometheusrule.yaml turns into rules.
#
# `findings` selects from llmhealth:finding:open, for one alert per subject; `expr` is a whole expression.
# `for` is a key of prometheusRule.for, and the template fills in each $CAPITALS.
# No name has two severities, because stock inhibition would let one's critical mute another's warning.
alerts:
  - alert: LLMModelDown
    findings: topic="route", severity="critical", priority=""
    severity: critical
    for: down
    summary: "{{ $labels.kind }} {{ $labels.target_namespace }}/{{ $labels.name }} is down"
    description: &describe >-
      {{ $labels.reason }}, layer {{ $labels.layer }}. Its Events give the cause and the next step. Run:
      kubectl describe {{ $labels.kind | toLower }}.{{ $labels.group }} -n {{ $labels.target_namespace }}
      {{ $labels.name }}

  - alert: LLMGatewayDown
    findings: reason="GatewayDown", priority=""
    severity: critical
    for: down
    summary: The models behind Gateway {{ $labels.target_namespace }}/{{ $labels.name }} are down
    description: *describe

  - alert: LLMControllerDownCritical
    findings: reason="ControllerDown", severity="critical"
    severity: critical
    for: down
    summary: Deployment {{ $labels.target_namespace }}/{{ $labels.name }} is down, and requests pass through it
    description: *describe

  - alert: LLMCRDMissingCritical
    findings: reason="CRDMissing", severity="critical"
    severity: critical
    for: down
    summary: The CRD {{ $labels.name }} is missing, and requests fail without it
    description: &events >-
      {{ $labels.reason }}, layer {{ $labels.layer }}. Its Events give the cause and the next step. Run:
      kubectl get events -n default --field-selector involvedObject.name={{ $labels.name }}

  - alert: LLMLowPriorityDown
    findings: priority="low"
    severity: warning
    for: down
    summary: "{{ $labels.kind }} {{ $labels.target_namespace }}/{{ $labels.name }} is down"
    description: *describe

  - alert: LLMModelDegraded
    findings: topic="route", severity="warning", reason!~"ProbeUnauthorized|ProbeUntrusted"
    severity: warning
    for: warning
    summary: "{{ $labels.kind }} {{ $labels.target_namespace }}/{{ $labels.name }} is degraded"
    description: *describe

  - alert: LLMAuthNotEnforced
    findings: topic="auth"
    severity: warning
    for: warning
    summary: "{{ $labels.kind }} {{ $labels.target_namespace }}/{{ $labels.name }} serves requests without a credential"
    description: *describe

  - alert: LLMReconcileStuck
    findings: topic="reconcile"
    severity: warning
    for: warning
    summary: The reconcile of {{ $labels.kind }} {{ $labels.target_namespace }}/{{ $labels.name }} is stuck
    # A terminating namespace takes no Event.
    description: >-
      {{ $labels.reason }}, layer {{ $labels.layer }}. Its Events give the cause and the next step. Run:
      {{ if eq $labels.reason "NamespaceTerminating" -}}
      kubectl get events -n default --field-selector involvedObject.name={{ $labels.target_namespace }}
      {{- else -}}
      kubectl describe {{ $labels.kind | toLower }}.{{ $labels.group }} -n {{ $labels.target_namespace }}
      {{ $labels.name }}
      {{- end }}

  - alert: LLMControllerDown
    findings: reason="ControllerDown", severity="warning"
    severity: warning
    for: warning
    summary: The controller {{ $labels.target_namespace }}/{{ $labels.name }} is down
    description: *describe

  - alert: LLMCRDMissing
    findings: reason="CRDMissing", severity="warning"
    severity: warning
    for: warning
    summary: The CRD {{ $labels.name }} is missing
    description: *events

  - alert: LLMWebhookUnavailable
    findings: reason="WebhookUnavailable"
    severity: warning
    for: warning
    summary: The webhook of {{ $labels.kind }} {{ $labels.name }} does not answer
    description: *events

  - alert: LLMCertificateExpiring
    findings: reason="CertificateExpiring"
    severity: warning
    for: warning
    summary: The certificate of Gateway {{ $labels.target_namespace }}/{{ $labels.name }} is about to expire
    description: *describe

  - alert: LLMHealthLockedOut
    expr: count by (job) (llmhealth:finding:open{$JOB, reason="ProbeUnauthorized"})
    severity: warning
    for: warning
    summary: A credential that llm-health probes with has stopped working
    description: >-
      An outage of the models that now refuse it may go unseen. Run:
      kubectl get events -A --field-selector reason=ProbeUnauthorized

  # The fix restarts llm-health, so a held finding must neither start this nor outlast a probe that passes.
  - alert: LLMHealthCAMissing
    expr: |
      count by (job) (
        llmhealth:finding:open{$JOB, reason="ProbeUntrusted"} > 0
        or llmhealth:finding:open{$JOB, reason="ProbeUntrusted"}
          and on () $FIRING
          unless on ($SUBJECT) llmhealth_serving_up{$JOB} == 1
      )
    severity: warning
    for: warning
    summary: llm-health does not know the CA of a route's certificate
    description: >-
      It cannot test those routes, so an outage may go unseen. Give it the CA with the chart's extraCA. Run:
      kubectl get events -A --field-selector reason=ProbeUntrusted

  # A target that is unknown by choice, such as one that opted out of probes, has no such finding.
  # A missing CA has its own alert.
  - alert: LLMHealthModelsUnverified
    expr: |
      count by (job) (
        llmhealth_serving_state{$JOB, state="unknown"} $CURRENT
        and on ($SUBJECT) llmhealth_finding{$JOB, reason=~"Probe.+|ObjectUnreadable", reason!="ProbeUntrusted"}
        unless on ($SUBJECT) llmhealth:target:quiet{$JOB}
      ) / count by (job) (
        llmhealth_serving_state{$JOB, kind!="ExternalProvider"} $CURRENT
        unless on ($SUBJECT) llmhealth:target:quiet{$JOB}
      ) > $UNVERIFIED_SHARE
      or (max by (job) ($FIRING) unless on () llmhealth:leader:settled{$JOB})
    severity: warning
    for: unverified
    summary: llm-health cannot verify many of the models
    description: >-
      Their probes are refused, throttled, blocked or unsupported, or llm-health is overloaded, so an outage
      may go unseen. Run: kubectl llm-health check -A

  - alert: LLMHealthAbsent
    expr: absent(llmhealth_build_info{$JOB})
    severity: warning
    for: warning
    summary: llm-health is not running, or is not scraped
    description: "No new outage will page. Run: kubectl describe $DEPLOYMENT"

  - alert: LLMHealthLeaderless
    expr: max by (job) (llmhealth_leader{$JOB}) == 0
    severity: warning
    for: warning
    summary: No replica of llm-health leads
    description: "Nothing is probed, and no new outage will page. Run: kubectl logs $DEPLOYMENT"

  - alert: LLMHealthBlind
    expr: |
      count by (job) (llmhealth_watch_up{$JOB} == 0 and on (instance) llmhealth_leader{$JOB} == 1 $CURRENT)
      or (max by (job) ($FIRING) unless on () llmhealth_leader{$JOB} == 1)
    severity: warning
    for: warning
    summary: llm-health cannot watch some kinds of object
    description: "It misses their changes. Its log names them. Run: kubectl logs $DEPLOYMENT"

  - alert: LLMHealthNotProbing
    expr: |
      count by (job) (
        changes(llmhealth_last_probe_timestamp_seconds{$JOB}[$PROBE_GAP]) == 0
        and llmhealth_probed_targets{$JOB} > 0
      )
      or (max by (job) ($FIRING) unless on () llmhealth_leader{$JOB} == 1)
    severity: warning
    for: warning
    summary: llm-health has stopped probing
    description: "Its verdicts are stale, and no new outage will page. Run: kubectl logs $DEPLOYMENT"
