# The alerts, which templates/prometheusrule.yaml turns into rules.
#
# `findings` selects from llmhealth:finding:open, for one alert per subject; `expr` is a whole expression.
# `for` is a key of prometheusRule.for, and the template fills in each $CAPITALS.
# `fix` is the runbook in short. It takes the link's place where no runbook is published; every page has one.
# No name has two severities, because stock inhibition would let one's critical mute another's warning.
alerts:
  - alert: LLMModelDown
    findings: topic="route", severity="critical", failing="", priority=""
    severity: critical
    for: down
    summary: "{{ $labels.kind }} {{ $labels.target_namespace }}/{{ $labels.name }} is down"
    description: &cause >-
      {{ $labels.reason }}, layer {{ $labels.layer }}. {{ with $labels.detail }}{{ . }} {{ end }}Run: {{ $labels.command }}
    fix: &by-layer >-
      {{ if eq $labels.reason "NotRunning" }}Start the model again, or remove its annotation llm-health/must-serve.
      {{- else if eq $labels.layer "engine" }}Save the log of the failing pod, then delete that pod.
      {{- else if eq $labels.layer "endpoint-picker" }}Restart the Deployment of the model's endpoint picker (router-scheduler).
      {{- else if eq $labels.layer "gateway" }}Restore the Gateway's pods, or the backend of the model's HTTPRoute.
      {{- else if eq $labels.layer "auth" }}Restore the Gateway's auth service, or the route's AuthPolicy.
      {{- else if eq $labels.layer "workload" }}If the pods are loading the model, wait. If not, fix what kubectl describe pod shows.
      {{- else if eq $labels.layer "provider" }}Check the provider's status page and your account, or move the model to another provider.
      {{- else }}Read the object's Events, and fix the cause that they name.{{ end }}

  - alert: LLMModelFailing
    findings: topic="route", failing="true", priority=""
    severity: critical
    for: down
    summary: "{{ $labels.kind }} {{ $labels.target_namespace }}/{{ $labels.name }} loses many requests"
    description: *cause
    fix: *by-layer

  - alert: LLMGatewayDown
    findings: topic="gateway", priority=""
    severity: critical
    for: down
    summary: The models behind {{ $labels.kind }} {{ $labels.target_namespace }}/{{ $labels.name }} are down
    description: *cause
    fix: Restore the Gateway's pods, load balancer, certificate or auth service.

  - alert: LLMNodeUnhealthyCritical
    findings: topic="node", severity="critical", priority=""
    severity: critical
    for: down
    summary: Node {{ $labels.name }} is broken, and models on it lose requests
    description: *cause
    fix: Drain the node, so that the pods start elsewhere. Then repair or replace it.

  - alert: LLMControllerDownCritical
    findings: topic="controller", severity="critical"
    severity: critical
    for: down
    summary: Deployment {{ $labels.target_namespace }}/{{ $labels.name }} is down, and requests pass through it
    description: *cause
    fix: Scale it up, or fix what its log names. If it was deleted, install it again.

  - alert: LLMCRDMissingCritical
    findings: topic="crd", severity="critical"
    severity: critical
    for: down
    summary: The CRD {{ $labels.name }} is missing, and requests fail without it
    description: *cause
    fix: Install the CRD from the release that ships it. Then restart the controllers that use it.

  - alert: LLMLowPriorityDown
    findings: priority="low"
    severity: warning
    for: down
    summary: "{{ $labels.kind }} {{ $labels.target_namespace }}/{{ $labels.name }} is down"
    description: *cause

  - alert: LLMErrorBudgetBurn
    expr: llmhealth:burn:alerting{$JOB} and on ($SUBJECT) $CRITICAL
    severity: critical
    for: warning
    summary: &burning "{{ $labels.kind }} {{ $labels.target_namespace }}/{{ $labels.name }} fails too many requests"
    description: &burn >-
      It has been failing {{ $value | printf "%.0f" }} times as many requests as its objective allows.
      Run: kubectl llm-health status -n {{ $labels.target_namespace }} {{ $labels.name }}
    fix: >-
      Often one pod or one route fails, and the others work. Restart or repair the one that the model's Events name:
      kubectl get events -n {{ $labels.target_namespace }} --field-selector involvedObject.name={{ $labels.name }}

  - alert: LLMLowPriorityBudgetBurn
    expr: llmhealth:burn:alerting{$JOB} unless on ($SUBJECT) $CRITICAL
    severity: warning
    for: warning
    summary: *burning
    description: *burn

  - alert: LLMModelDegraded
    findings: topic="route", severity="warning"
    severity: warning
    for: warning
    summary: "{{ $labels.kind }} {{ $labels.target_namespace }}/{{ $labels.name }} is degraded"
    description: *cause

  - alert: LLMNodeUnhealthy
    findings: topic="node", severity="warning"
    severity: warning
    for: warning
    summary: Node {{ $labels.name }} is broken, and models on it are degraded
    description: *cause

  - alert: LLMAuthNotEnforced
    findings: topic="auth"
    severity: warning
    for: warning
    summary: "{{ $labels.kind }} {{ $labels.target_namespace }}/{{ $labels.name }} serves requests without a credential"
    description: *cause

  - alert: LLMReconcileStuck
    findings: topic=~"reconcile|policy"
    severity: warning
    for: warning
    summary: The reconcile of {{ $labels.kind }} {{ $labels.target_namespace }}/{{ $labels.name }} is stuck
    description: *cause

  - alert: LLMControllerDown
    findings: topic="controller", severity="warning"
    severity: warning
    for: warning
    summary: The controller {{ $labels.target_namespace }}/{{ $labels.name }} is down
    description: *cause

  - alert: LLMCRDMissing
    findings: topic="crd", severity="warning"
    severity: warning
    for: warning
    summary: The CRD {{ $labels.name }} is missing
    description: *cause

  - alert: LLMWebhookUnavailable
    findings: topic="webhook"
    severity: warning
    for: warning
    summary: The webhook of {{ $labels.kind }} {{ $labels.name }} does not answer
    description: *cause

  - alert: LLMCertificateExpiring
    findings: topic="certificate"
    severity: warning
    for: warning
    summary: The certificate of Gateway {{ $labels.target_namespace }}/{{ $labels.name }} is about to expire
    description: *cause

  # The page for a shared cause has no owner, so this tells each team that it is hit.
  - alert: LLMModelsAffected
    expr: |
      count by (job, $CLUSTER, $OWNERS, cause) (max by (job, $CLUSTER, $OWNERS, cause, name) (
        label_replace(
          llmhealth:finding:open{$JOB, topic="route", severity="critical",
            cause=~"[^/]*/(Gateway|Service|Deployment|CustomResourceDefinition|Node)/.*"} == 0,
          "cause", "$1 $2", "cause", "[^/]*/([^/]*)//?(.*)")
      ))
    severity: info
    for: down
    summary: Models in {{ $labels.target_namespace }} fail because of {{ $labels.cause }}
    description: >-
      It makes {{ $value }} of your models fail. It has an alert of its own, and your models need no repair.
      Run: kubectl llm-health status -n {{ $labels.target_namespace }}

  - alert: LLMHealthLockedOut
    expr: count by (job, $CLUSTER) (llmhealth:finding:open{$JOB, topic="credential"})
    severity: warning
    for: warning
    summary: Routes that let llm-health in now refuse it
    description: >-
      Its credential may have expired, and an outage of those models may go unseen. Run:
      kubectl get events -A --field-selector reason=ProbeUnauthorized

  # The fix restarts llm-health, so a held finding must neither start this nor outlast a probe that passes.
  - alert: LLMHealthCAMissing
    expr: |
      count by (job, $CLUSTER) (
        llmhealth:finding:open{$JOB, topic="ca"} > 0
        or llmhealth:finding:open{$JOB, topic="ca"}
          and on ($CLUSTER) $FIRING
          unless on ($SUBJECT) llmhealth_serving_up{$JOB} == 1
      )
    severity: warning
    for: warning
    summary: llm-health does not know the CA of a route's certificate
    description: >-
      It cannot test those routes, so an outage may go unseen. Give it the CA with the chart's extraCA. Run:
      kubectl get events -A --field-selector reason=ProbeUntrusted

  - alert: LLMHealthModelsUnverified
    expr: |
      max by (job, $CLUSTER) (llmhealth_unverified_targets{$JOB} / llmhealth_running_targets{$JOB} $CURRENT) > $UNVERIFIED_SHARE
      or (max by (job, $CLUSTER) ($FIRING) unless on ($CLUSTER) llmhealth:leader:settled{$JOB})
    severity: warning
    for: unverified
    summary: llm-health cannot verify many of the models
    description: >-
      Their probes are refused, throttled, blocked or unsupported, or llm-health is overloaded, so an outage
      may go unseen. Run: kubectl llm-health check -A

  # In a store that clusters share, one is missed for a day after its last sample.
  - alert: LLMHealthAbsent
    expr: |
      max by (job, $CLUSTER) (max_over_time(llmhealth_build_info{$JOB, $CLUSTER!=""}[1d]))
        unless on ($CLUSTER) llmhealth_build_info{$JOB}
      or on () absent(llmhealth_build_info{$JOB})
    severity: warning
    for: warning
    summary: llm-health is not running, or is not scraped
    description: >-
      No new outage will page. If scrapes get 401, Prometheus lacks the metrics key.
      In a store that clusters share, this alert ends after a day even with no repair.
      Run: kubectl describe $DEPLOYMENT

  - alert: LLMHealthLeaderless
    expr: max by (job, $CLUSTER) (llmhealth_leader{$JOB}) == 0
    severity: warning
    for: warning
    summary: No replica of llm-health leads
    description: "Nothing is probed, and no new outage will page. Run: kubectl logs $DEPLOYMENT"

  - alert: LLMHealthBlind
    expr: |
      count by (job, $CLUSTER) (llmhealth_watch_up{$JOB} == 0 and on ($CLUSTER, instance) llmhealth_leader{$JOB} == 1 $CURRENT)
      or (max by (job, $CLUSTER) ($FIRING) unless on ($CLUSTER) llmhealth_leader{$JOB} == 1)
    severity: warning
    for: warning
    summary: llm-health cannot watch some kinds of object
    description: "It misses their changes. Its log names them. Run: kubectl logs $DEPLOYMENT"

  - alert: LLMHealthNotProbing
    expr: |
      count by (job, $CLUSTER) (
        changes(llmhealth_last_probe_timestamp_seconds{$JOB}[$PROBE_GAP]) == 0
        and llmhealth_probed_targets{$JOB} > 0
      )
      or (max by (job, $CLUSTER) ($FIRING) unless on ($CLUSTER) llmhealth_leader{$JOB} == 1)
    severity: warning
    for: warning
    summary: llm-health has stopped probing
    description: "Its verdicts are stale, and no new outage will page. Run: kubectl logs $DEPLOYMENT"
