# Generated from charts/llm-health by hack/render-deploy.sh; edit the chart, not this file.
# This is for Prometheus's rule_files, not for kubectl. Scrape every pod with job="llm-health" and the metrics key.
groups:
  # Each rule reads those before it, so they share a group.
  - name: llm-health.alerts
    interval: 30s
    rules:
      # A leader that is cut off from the API server goes on, since it cannot know that another has taken over.
      - record: llmhealth:leader:deposed
        expr: |
          llmhealth_leader{job="llm-health"} == 1
          and llmhealth_lease_held{job="llm-health"} == 0
          and on (job, cluster) llmhealth_lease_held{job="llm-health"} == 1

      # One process has led for long enough to have found every problem again.
      - record: llmhealth:leader:settled
        expr: |
          max by (job, cluster) (
            min_over_time(llmhealth_leader{job="llm-health"}[7m]) == 1
            and process_start_time_seconds{job="llm-health"} == process_start_time_seconds{job="llm-health"} offset 7m
            unless on (cluster, instance) llmhealth:leader:deposed{job="llm-health"}
          )

      # What the operator says deserves an alert, one per subject and topic, free of the labels of our pods.
      - record: llmhealth:finding:reported
        expr: |
          topk by (cluster, group, kind, target_namespace, name, topic) (1, max by (job, cluster, group, kind, target_namespace, name, topic, reason, severity, layer, failing, detail, command, id, cause) (
            llmhealth_problem{job="llm-health"} unless on (cluster, instance) llmhealth:leader:deposed{job="llm-health"}
          ))

      # Left from the last evaluation, while no leader has had the time to confirm or to refute them.
      - record: llmhealth:finding:held
        expr: |
          llmhealth:finding:open{job="llm-health"}
          unless on (cluster) llmhealth:leader:settled{job="llm-health"}
          unless on (cluster, group, kind, target_namespace, name) (
            (llmhealth_silenced{job="llm-health"} or llmhealth_serving_state{job="llm-health", state=~"stopped|idle"})
            unless on (cluster, instance) llmhealth:leader:deposed{job="llm-health"})
          unless (llmhealth:finding:open{job="llm-health", severity="critical"}
            and on (cluster, group, kind, target_namespace, name) (llmhealth_serving_up{job="llm-health"} == 1 unless on (cluster, instance) llmhealth:leader:deposed{job="llm-health"}))
          unless (llmhealth:finding:open{job="llm-health", topic="reconcile"}
            and on (cluster, group, kind, target_namespace, name) (llmhealth_reconcile_state{job="llm-health", state="ok"} unless on (cluster, instance) llmhealth:leader:deposed{job="llm-health"}))
          unless (llmhealth:finding:open{job="llm-health", topic=~"route|reconcile"}
            and on (cluster) llmhealth_leader{job="llm-health"} == 1
            unless on (cluster, group, kind, target_namespace, name) (llmhealth_target_info{job="llm-health"} unless on (cluster, instance) llmhealth:leader:deposed{job="llm-health"}))

      # 1 starts an alert. 0, for one that is explained or held, only keeps it firing.
      - record: llmhealth:finding:open
        expr: |
          llmhealth:finding:reported{job="llm-health"}
          or on (cluster, group, kind, target_namespace, name, topic) 0 * llmhealth:finding:held{job="llm-health"}

      - alert: LLMModelDown
        expr: |
          topk by (cluster, group, kind, target_namespace, name) (1,
            llmhealth:finding:open{job="llm-health", topic="route", severity="critical", failing="", priority=""} > 0
            or llmhealth:finding:open{job="llm-health", topic="route", severity="critical", failing="", priority=""}
              and on (cluster, group, kind, target_namespace, name) ALERTS{job="llm-health", alertname="LLMModelDown", alertstate="firing"}
          )
        for: 2m
        labels: {"cause":"","command":"","detail":"","failing":"","id":"","layer":"","namespace":"llm-health","priority":"","reason":"","severity":"critical","topic":""}
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.target_namespace }}/{{ $labels.name }} is down{{ with $labels.cluster }} in {{ . }}{{ end }}"
          description: "{{ $labels.reason }}, layer {{ $labels.layer }}. {{ with $labels.detail }}{{ . }} {{ end }}Run: {{ $labels.command }}"
          fix: "{{ if eq $labels.reason \"NotRunning\" }}Start the model again, or remove its annotation llm-health/must-serve. {{- else if eq $labels.layer \"engine\" }}Save the log of the failing pod, then delete that pod. {{- else if eq $labels.layer \"endpoint-picker\" }}Restart the Deployment of the model's endpoint picker (router-scheduler). {{- else if eq $labels.layer \"gateway\" }}Restore the Gateway's pods, or the backend of the model's HTTPRoute. {{- else if eq $labels.layer \"auth\" }}Restore the Gateway's auth service, or the route's AuthPolicy. {{- else if eq $labels.layer \"workload\" }}If the pods are loading the model, wait. If not, fix what kubectl describe pod shows. {{- else if eq $labels.layer \"provider\" }}Check the provider's status page and your account, or move the model to another provider. {{- else }}Read the object's Events, and fix the cause that they name.{{ end }}"
          reason: "{{ $labels.reason }}"
          layer: "{{ $labels.layer }}"

      - alert: LLMModelFailing
        expr: |
          topk by (cluster, group, kind, target_namespace, name) (1,
            llmhealth:finding:open{job="llm-health", topic="route", failing="true", priority=""} > 0
            or llmhealth:finding:open{job="llm-health", topic="route", failing="true", priority=""}
              and on (cluster, group, kind, target_namespace, name) ALERTS{job="llm-health", alertname="LLMModelFailing", alertstate="firing"}
          )
        for: 2m
        labels: {"cause":"","command":"","detail":"","failing":"","id":"","layer":"","namespace":"llm-health","priority":"","reason":"","severity":"critical","topic":""}
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.target_namespace }}/{{ $labels.name }} loses many requests{{ with $labels.cluster }} in {{ . }}{{ end }}"
          description: "{{ $labels.reason }}, layer {{ $labels.layer }}. {{ with $labels.detail }}{{ . }} {{ end }}Run: {{ $labels.command }}"
          fix: "{{ if eq $labels.reason \"NotRunning\" }}Start the model again, or remove its annotation llm-health/must-serve. {{- else if eq $labels.layer \"engine\" }}Save the log of the failing pod, then delete that pod. {{- else if eq $labels.layer \"endpoint-picker\" }}Restart the Deployment of the model's endpoint picker (router-scheduler). {{- else if eq $labels.layer \"gateway\" }}Restore the Gateway's pods, or the backend of the model's HTTPRoute. {{- else if eq $labels.layer \"auth\" }}Restore the Gateway's auth service, or the route's AuthPolicy. {{- else if eq $labels.layer \"workload\" }}If the pods are loading the model, wait. If not, fix what kubectl describe pod shows. {{- else if eq $labels.layer \"provider\" }}Check the provider's status page and your account, or move the model to another provider. {{- else }}Read the object's Events, and fix the cause that they name.{{ end }}"
          reason: "{{ $labels.reason }}"
          layer: "{{ $labels.layer }}"

      - alert: LLMGatewayDown
        expr: |
          topk by (cluster, group, kind, target_namespace, name) (1,
            llmhealth:finding:open{job="llm-health", topic="gateway", priority=""} > 0
            or llmhealth:finding:open{job="llm-health", topic="gateway", priority=""}
              and on (cluster, group, kind, target_namespace, name) ALERTS{job="llm-health", alertname="LLMGatewayDown", alertstate="firing"}
          )
        for: 2m
        labels: {"cause":"","command":"","detail":"","failing":"","id":"","layer":"","namespace":"llm-health","priority":"","reason":"","severity":"critical","topic":""}
        annotations:
          summary: "The models behind {{ $labels.kind }} {{ $labels.target_namespace }}/{{ $labels.name }} are down{{ with $labels.cluster }} in {{ . }}{{ end }}"
          description: "{{ $labels.reason }}, layer {{ $labels.layer }}. {{ with $labels.detail }}{{ . }} {{ end }}Run: {{ $labels.command }}"
          fix: "Restore the Gateway's pods, load balancer, certificate or auth service."
          reason: "{{ $labels.reason }}"
          layer: "{{ $labels.layer }}"

      - alert: LLMNodeUnhealthyCritical
        expr: |
          topk by (cluster, group, kind, target_namespace, name) (1,
            llmhealth:finding:open{job="llm-health", topic="node", severity="critical", priority=""} > 0
            or llmhealth:finding:open{job="llm-health", topic="node", severity="critical", priority=""}
              and on (cluster, group, kind, target_namespace, name) ALERTS{job="llm-health", alertname="LLMNodeUnhealthyCritical", alertstate="firing"}
          )
        for: 2m
        labels: {"cause":"","command":"","detail":"","failing":"","id":"","layer":"","namespace":"llm-health","priority":"","reason":"","severity":"critical","topic":""}
        annotations:
          summary: "Node {{ $labels.name }} is broken, and models on it lose requests{{ with $labels.cluster }} in {{ . }}{{ end }}"
          description: "{{ $labels.reason }}, layer {{ $labels.layer }}. {{ with $labels.detail }}{{ . }} {{ end }}Run: {{ $labels.command }}"
          fix: "Drain the node, so that the pods start elsewhere. Then repair or replace it."
          reason: "{{ $labels.reason }}"
          layer: "{{ $labels.layer }}"

      - alert: LLMControllerDownCritical
        expr: |
          topk by (cluster, group, kind, target_namespace, name) (1,
            llmhealth:finding:open{job="llm-health", topic="controller", severity="critical"} > 0
            or llmhealth:finding:open{job="llm-health", topic="controller", severity="critical"}
              and on (cluster, group, kind, target_namespace, name) ALERTS{job="llm-health", alertname="LLMControllerDownCritical", alertstate="firing"}
          )
        for: 2m
        labels: {"cause":"","command":"","detail":"","failing":"","id":"","layer":"","namespace":"llm-health","priority":"","reason":"","severity":"critical","topic":""}
        annotations:
          summary: "Deployment {{ $labels.target_namespace }}/{{ $labels.name }} is down, and requests pass through it{{ with $labels.cluster }} in {{ . }}{{ end }}"
          description: "{{ $labels.reason }}, layer {{ $labels.layer }}. {{ with $labels.detail }}{{ . }} {{ end }}Run: {{ $labels.command }}"
          fix: "Scale it up, or fix what its log names. If it was deleted, install it again."
          reason: "{{ $labels.reason }}"
          layer: "{{ $labels.layer }}"

      - alert: LLMCRDMissingCritical
        expr: |
          topk by (cluster, group, kind, target_namespace, name) (1,
            llmhealth:finding:open{job="llm-health", topic="crd", severity="critical"} > 0
            or llmhealth:finding:open{job="llm-health", topic="crd", severity="critical"}
              and on (cluster, group, kind, target_namespace, name) ALERTS{job="llm-health", alertname="LLMCRDMissingCritical", alertstate="firing"}
          )
        for: 2m
        labels: {"cause":"","command":"","detail":"","failing":"","id":"","layer":"","namespace":"llm-health","priority":"","reason":"","severity":"critical","topic":""}
        annotations:
          summary: "The CRD {{ $labels.name }} is missing, and requests fail without it{{ with $labels.cluster }} in {{ . }}{{ end }}"
          description: "{{ $labels.reason }}, layer {{ $labels.layer }}. {{ with $labels.detail }}{{ . }} {{ end }}Run: {{ $labels.command }}"
          fix: "Install the CRD from the release that ships it. Then restart the controllers that use it."
          reason: "{{ $labels.reason }}"
          layer: "{{ $labels.layer }}"

      - alert: LLMLowPriorityDown
        expr: |
          topk by (cluster, group, kind, target_namespace, name) (1,
            llmhealth:finding:open{job="llm-health", priority="low"} > 0
            or llmhealth:finding:open{job="llm-health", priority="low"}
              and on (cluster, group, kind, target_namespace, name) ALERTS{job="llm-health", alertname="LLMLowPriorityDown", alertstate="firing"}
          )
        for: 2m
        labels: {"cause":"","command":"","detail":"","failing":"","id":"","layer":"","namespace":"llm-health","priority":"","reason":"","severity":"warning","topic":""}
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.target_namespace }}/{{ $labels.name }} is down{{ with $labels.cluster }} in {{ . }}{{ end }}"
          description: "{{ $labels.reason }}, layer {{ $labels.layer }}. {{ with $labels.detail }}{{ . }} {{ end }}Run: {{ $labels.command }}"
          reason: "{{ $labels.reason }}"
          layer: "{{ $labels.layer }}"

      - alert: LLMErrorBudgetBurn
        expr: |
          llmhealth:burn:alerting{job="llm-health"} and on (cluster, group, kind, target_namespace, name) llmhealth:budget{job="llm-health"}
        for: 5m
        labels: {"namespace":"llm-health","severity":"critical"}
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.target_namespace }}/{{ $labels.name }} fails too many requests{{ with $labels.cluster }} in {{ . }}{{ end }}"
          description: "It has been failing {{ $value | printf \"%.0f\" }} times as many requests as its objective allows. Run: kubectl llm-health status -n {{ $labels.target_namespace }} {{ $labels.name }}"
          fix: "Often one pod or one route fails, and the others work. Restart or repair the one that the model's Events name: kubectl get events -n {{ $labels.target_namespace }} --field-selector involvedObject.name={{ $labels.name }}"

      - alert: LLMLowPriorityBudgetBurn
        expr: |
          llmhealth:burn:alerting{job="llm-health"} unless on (cluster, group, kind, target_namespace, name) llmhealth:budget{job="llm-health"}
        for: 5m
        labels: {"namespace":"llm-health","severity":"warning"}
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.target_namespace }}/{{ $labels.name }} fails too many requests{{ with $labels.cluster }} in {{ . }}{{ end }}"
          description: "It has been failing {{ $value | printf \"%.0f\" }} times as many requests as its objective allows. Run: kubectl llm-health status -n {{ $labels.target_namespace }} {{ $labels.name }}"

      - alert: LLMModelDegraded
        expr: |
          topk by (cluster, group, kind, target_namespace, name) (1,
            llmhealth:finding:open{job="llm-health", topic="route", severity="warning"} > 0
            or llmhealth:finding:open{job="llm-health", topic="route", severity="warning"}
              and on (cluster, group, kind, target_namespace, name) ALERTS{job="llm-health", alertname="LLMModelDegraded", alertstate="firing"}
          )
        for: 5m
        labels: {"cause":"","command":"","detail":"","failing":"","id":"","layer":"","namespace":"llm-health","priority":"","reason":"","severity":"warning","topic":""}
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.target_namespace }}/{{ $labels.name }} is degraded{{ with $labels.cluster }} in {{ . }}{{ end }}"
          description: "{{ $labels.reason }}, layer {{ $labels.layer }}. {{ with $labels.detail }}{{ . }} {{ end }}Run: {{ $labels.command }}"
          reason: "{{ $labels.reason }}"
          layer: "{{ $labels.layer }}"

      - alert: LLMNodeUnhealthy
        expr: |
          topk by (cluster, group, kind, target_namespace, name) (1,
            llmhealth:finding:open{job="llm-health", topic="node", severity="warning"} > 0
            or llmhealth:finding:open{job="llm-health", topic="node", severity="warning"}
              and on (cluster, group, kind, target_namespace, name) ALERTS{job="llm-health", alertname="LLMNodeUnhealthy", alertstate="firing"}
          )
        for: 5m
        labels: {"cause":"","command":"","detail":"","failing":"","id":"","layer":"","namespace":"llm-health","priority":"","reason":"","severity":"warning","topic":""}
        annotations:
          summary: "Node {{ $labels.name }} is broken, and models on it are degraded{{ with $labels.cluster }} in {{ . }}{{ end }}"
          description: "{{ $labels.reason }}, layer {{ $labels.layer }}. {{ with $labels.detail }}{{ . }} {{ end }}Run: {{ $labels.command }}"
          reason: "{{ $labels.reason }}"
          layer: "{{ $labels.layer }}"

      - alert: LLMAuthNotEnforced
        expr: |
          topk by (cluster, group, kind, target_namespace, name) (1,
            llmhealth:finding:open{job="llm-health", topic="auth"} > 0
            or llmhealth:finding:open{job="llm-health", topic="auth"}
              and on (cluster, group, kind, target_namespace, name) ALERTS{job="llm-health", alertname="LLMAuthNotEnforced", alertstate="firing"}
          )
        for: 5m
        labels: {"cause":"","command":"","detail":"","failing":"","id":"","layer":"","namespace":"llm-health","priority":"","reason":"","severity":"warning","topic":""}
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.target_namespace }}/{{ $labels.name }} serves requests without a credential{{ with $labels.cluster }} in {{ . }}{{ end }}"
          description: "{{ $labels.reason }}, layer {{ $labels.layer }}. {{ with $labels.detail }}{{ . }} {{ end }}Run: {{ $labels.command }}"
          reason: "{{ $labels.reason }}"
          layer: "{{ $labels.layer }}"

      - alert: LLMReconcileStuck
        expr: |
          topk by (cluster, group, kind, target_namespace, name) (1,
            llmhealth:finding:open{job="llm-health", topic=~"reconcile|policy"} > 0
            or llmhealth:finding:open{job="llm-health", topic=~"reconcile|policy"}
              and on (cluster, group, kind, target_namespace, name) ALERTS{job="llm-health", alertname="LLMReconcileStuck", alertstate="firing"}
          )
        for: 5m
        labels: {"cause":"","command":"","detail":"","failing":"","id":"","layer":"","namespace":"llm-health","priority":"","reason":"","severity":"warning","topic":""}
        annotations:
          summary: "The reconcile of {{ $labels.kind }} {{ $labels.target_namespace }}/{{ $labels.name }} is stuck{{ with $labels.cluster }} in {{ . }}{{ end }}"
          description: "{{ $labels.reason }}, layer {{ $labels.layer }}. {{ with $labels.detail }}{{ . }} {{ end }}Run: {{ $labels.command }}"
          reason: "{{ $labels.reason }}"
          layer: "{{ $labels.layer }}"

      - alert: LLMControllerDown
        expr: |
          topk by (cluster, group, kind, target_namespace, name) (1,
            llmhealth:finding:open{job="llm-health", topic="controller", severity="warning"} > 0
            or llmhealth:finding:open{job="llm-health", topic="controller", severity="warning"}
              and on (cluster, group, kind, target_namespace, name) ALERTS{job="llm-health", alertname="LLMControllerDown", alertstate="firing"}
          )
        for: 5m
        labels: {"cause":"","command":"","detail":"","failing":"","id":"","layer":"","namespace":"llm-health","priority":"","reason":"","severity":"warning","topic":""}
        annotations:
          summary: "The controller {{ $labels.target_namespace }}/{{ $labels.name }} is down{{ with $labels.cluster }} in {{ . }}{{ end }}"
          description: "{{ $labels.reason }}, layer {{ $labels.layer }}. {{ with $labels.detail }}{{ . }} {{ end }}Run: {{ $labels.command }}"
          reason: "{{ $labels.reason }}"
          layer: "{{ $labels.layer }}"

      - alert: LLMCRDMissing
        expr: |
          topk by (cluster, group, kind, target_namespace, name) (1,
            llmhealth:finding:open{job="llm-health", topic="crd", severity="warning"} > 0
            or llmhealth:finding:open{job="llm-health", topic="crd", severity="warning"}
              and on (cluster, group, kind, target_namespace, name) ALERTS{job="llm-health", alertname="LLMCRDMissing", alertstate="firing"}
          )
        for: 5m
        labels: {"cause":"","command":"","detail":"","failing":"","id":"","layer":"","namespace":"llm-health","priority":"","reason":"","severity":"warning","topic":""}
        annotations:
          summary: "The CRD {{ $labels.name }} is missing{{ with $labels.cluster }} in {{ . }}{{ end }}"
          description: "{{ $labels.reason }}, layer {{ $labels.layer }}. {{ with $labels.detail }}{{ . }} {{ end }}Run: {{ $labels.command }}"
          reason: "{{ $labels.reason }}"
          layer: "{{ $labels.layer }}"

      - alert: LLMWebhookUnavailable
        expr: |
          topk by (cluster, group, kind, target_namespace, name) (1,
            llmhealth:finding:open{job="llm-health", topic="webhook"} > 0
            or llmhealth:finding:open{job="llm-health", topic="webhook"}
              and on (cluster, group, kind, target_namespace, name) ALERTS{job="llm-health", alertname="LLMWebhookUnavailable", alertstate="firing"}
          )
        for: 5m
        labels: {"cause":"","command":"","detail":"","failing":"","id":"","layer":"","namespace":"llm-health","priority":"","reason":"","severity":"warning","topic":""}
        annotations:
          summary: "The webhook of {{ $labels.kind }} {{ $labels.name }} does not answer{{ with $labels.cluster }} in {{ . }}{{ end }}"
          description: "{{ $labels.reason }}, layer {{ $labels.layer }}. {{ with $labels.detail }}{{ . }} {{ end }}Run: {{ $labels.command }}"
          reason: "{{ $labels.reason }}"
          layer: "{{ $labels.layer }}"

      - alert: LLMCertificateExpiring
        expr: |
          topk by (cluster, group, kind, target_namespace, name) (1,
            llmhealth:finding:open{job="llm-health", topic="certificate"} > 0
            or llmhealth:finding:open{job="llm-health", topic="certificate"}
              and on (cluster, group, kind, target_namespace, name) ALERTS{job="llm-health", alertname="LLMCertificateExpiring", alertstate="firing"}
          )
        for: 5m
        labels: {"cause":"","command":"","detail":"","failing":"","id":"","layer":"","namespace":"llm-health","priority":"","reason":"","severity":"warning","topic":""}
        annotations:
          summary: "The certificate of Gateway {{ $labels.target_namespace }}/{{ $labels.name }} is about to expire{{ with $labels.cluster }} in {{ . }}{{ end }}"
          description: "{{ $labels.reason }}, layer {{ $labels.layer }}. {{ with $labels.detail }}{{ . }} {{ end }}Run: {{ $labels.command }}"
          reason: "{{ $labels.reason }}"
          layer: "{{ $labels.layer }}"

      - alert: LLMModelsAffected
        expr: |
          count by (job, cluster, target_namespace, cause) (max by (job, cluster, target_namespace, cause, name) (
            label_replace(
              llmhealth:finding:open{job="llm-health", topic="route", severity="critical",
                cause=~"[^/]*/(Gateway|Service|Deployment|CustomResourceDefinition|Node)/.*"} == 0,
              "cause", "$1 $2", "cause", "[^/]*/([^/]*)//?(.*)")
          ))
        for: 2m
        labels: {"namespace":"llm-health","severity":"info"}
        annotations:
          summary: "Models in {{ $labels.target_namespace }} fail because of {{ $labels.cause }}{{ with $labels.cluster }} in {{ . }}{{ end }}"
          description: "It makes {{ $value }} of your models fail. It has an alert of its own, and your models need no repair. Run: kubectl llm-health status -n {{ $labels.target_namespace }}"

      - alert: LLMHealthLockedOut
        expr: |
          count by (job, cluster) (llmhealth:finding:open{job="llm-health", topic="credential"})
        for: 5m
        labels: {"namespace":"llm-health","severity":"warning"}
        annotations:
          summary: "Routes that let llm-health in now refuse it{{ with $labels.cluster }} in {{ . }}{{ end }}"
          description: "Its credential may have expired, and an outage of those models may go unseen. Run: kubectl get events -A --field-selector reason=ProbeUnauthorized"

      - alert: LLMHealthCAMissing
        expr: |
          count by (job, cluster) (
            llmhealth:finding:open{job="llm-health", topic="ca"} > 0
            or llmhealth:finding:open{job="llm-health", topic="ca"}
              and on (cluster) ALERTS{job="llm-health", alertname="LLMHealthCAMissing", alertstate="firing"}
              unless on (cluster, group, kind, target_namespace, name) llmhealth_serving_up{job="llm-health"} == 1
          )
        for: 5m
        labels: {"namespace":"llm-health","severity":"warning"}
        annotations:
          summary: "llm-health does not know the CA of a route's certificate{{ with $labels.cluster }} in {{ . }}{{ end }}"
          description: "It cannot test those routes, so an outage may go unseen. Give it the CA with the chart's extraCA. Run: kubectl get events -A --field-selector reason=ProbeUntrusted"

      - alert: LLMHealthModelsUnverified
        expr: |
          max by (job, cluster) (llmhealth_unverified_targets{job="llm-health"} / llmhealth_running_targets{job="llm-health"} unless on (cluster, instance) llmhealth:leader:deposed{job="llm-health"}) > 0.25
          or (max by (job, cluster) (ALERTS{job="llm-health", alertname="LLMHealthModelsUnverified", alertstate="firing"}) unless on (cluster) llmhealth:leader:settled{job="llm-health"})
        for: 30m
        labels: {"namespace":"llm-health","severity":"warning"}
        annotations:
          summary: "llm-health cannot verify many of the models{{ with $labels.cluster }} in {{ . }}{{ end }}"
          description: "Their probes are refused, throttled, blocked or unsupported, or llm-health is overloaded, so an outage may go unseen. Run: kubectl llm-health check -A"

      - alert: LLMHealthAbsent
        expr: |
          max by (job, cluster) (max_over_time(llmhealth_build_info{job="llm-health", cluster!=""}[1d]))
            unless on (cluster) llmhealth_build_info{job="llm-health"}
          or on () absent(llmhealth_build_info{job="llm-health"})
        for: 5m
        labels: {"namespace":"llm-health","severity":"warning"}
        annotations:
          summary: "llm-health is not running, or is not scraped{{ with $labels.cluster }} in {{ . }}{{ end }}"
          description: "No new outage will page. If scrapes get 401, Prometheus lacks the metrics key. In a store that clusters share, this alert ends after a day even with no repair. Run: kubectl describe -n llm-health deployment/llm-health"

      - alert: LLMHealthLeaderless
        expr: |
          max by (job, cluster) (llmhealth_leader{job="llm-health"}) == 0
        for: 5m
        labels: {"namespace":"llm-health","severity":"warning"}
        annotations:
          summary: "No replica of llm-health leads{{ with $labels.cluster }} in {{ . }}{{ end }}"
          description: "Nothing is probed, and no new outage will page. Run: kubectl logs -n llm-health deployment/llm-health"

      - alert: LLMHealthBlind
        expr: |
          count by (job, cluster) (llmhealth_watch_up{job="llm-health"} == 0 and on (cluster, instance) llmhealth_leader{job="llm-health"} == 1 unless on (cluster, instance) llmhealth:leader:deposed{job="llm-health"})
          or (max by (job, cluster) (ALERTS{job="llm-health", alertname="LLMHealthBlind", alertstate="firing"}) unless on (cluster) llmhealth_leader{job="llm-health"} == 1)
        for: 5m
        labels: {"namespace":"llm-health","severity":"warning"}
        annotations:
          summary: "llm-health cannot watch some kinds of object{{ with $labels.cluster }} in {{ . }}{{ end }}"
          description: "It misses their changes. Its log names them. Run: kubectl logs -n llm-health deployment/llm-health"

      - alert: LLMHealthNotProbing
        expr: |
          count by (job, cluster) (
            changes(llmhealth_last_probe_timestamp_seconds{job="llm-health"}[10m]) == 0
            and llmhealth_probed_targets{job="llm-health"} > 0
          )
          or (max by (job, cluster) (ALERTS{job="llm-health", alertname="LLMHealthNotProbing", alertstate="firing"}) unless on (cluster) llmhealth_leader{job="llm-health"} == 1)
        for: 5m
        labels: {"namespace":"llm-health","severity":"warning"}
        annotations:
          summary: "llm-health has stopped probing{{ with $labels.cluster }} in {{ . }}{{ end }}"
          description: "Its verdicts are stale, and no new outage will page. Run: kubectl logs -n llm-health deployment/llm-health"

  - name: llm-health.samples
    interval: 30s
    rules:
      - record: llmhealth:serving_up:min
        expr: min by (job, cluster, group, kind, target_namespace, name) (llmhealth_serving_up{job="llm-health"} unless on (cluster, instance) llmhealth:leader:deposed{job="llm-health"})
      # Counts time even while llm-health is away.
      - record: llmhealth:evaluation
        expr: vector(1)
        labels: {job: "llm-health"}

  - name: llm-health.objectives
    interval: 1m
    rules:
      - record: llmhealth:budget
        expr: 1 - max by (job, cluster, group, kind, target_namespace, name) (llmhealth_objective{job="llm-health"} unless on (cluster, instance) llmhealth:leader:deposed{job="llm-health"})
      - record: llmhealth:failed:ratio_5m
        expr: |
          sum by (job, cluster, group, kind, target_namespace, name) (rate(llmhealth_slo_requests_total{job="llm-health", outcome="failure"}[5m]) unless on (cluster, instance) llmhealth:leader:deposed{job="llm-health"})
          / (sum by (job, cluster, group, kind, target_namespace, name) (rate(llmhealth_slo_requests_total{job="llm-health"}[5m]) unless on (cluster, instance) llmhealth:leader:deposed{job="llm-health"}) > 0)
      # How many times faster than its objective allows a model fails. Time with no data counts as no failure,
      # so that one bad minute of a new model is no bad hour.
      - record: llmhealth:burn:rate_5m
        expr: |
          1 / llmhealth:budget{job="llm-health"} * on (cluster, group, kind, target_namespace, name) group_left () llmhealth:failed:ratio_5m{job="llm-health"}
      - record: llmhealth:burn:rate_30m
        expr: |
          1 / llmhealth:budget{job="llm-health"} * on (cluster, group, kind, target_namespace, name) group_left () sum_over_time(llmhealth:failed:ratio_5m{job="llm-health"}[30m:1m]) / 30
      - record: llmhealth:burn:rate_1h
        expr: |
          1 / llmhealth:budget{job="llm-health"} * on (cluster, group, kind, target_namespace, name) group_left () sum_over_time(llmhealth:failed:ratio_5m{job="llm-health"}[1h:1m]) / 60
      - record: llmhealth:burn:rate_6h
        expr: |
          1 / llmhealth:budget{job="llm-health"} * on (cluster, group, kind, target_namespace, name) group_left () sum_over_time(llmhealth:failed:ratio_5m{job="llm-health"}[6h:1m]) / 360
      # One that fires stays until a half hour is good, so failures that come in fits are one alert.
      # After an outage that had an alert, its own or its cause's, the short windows must pass before a burn counts.
      - record: llmhealth:burn:alerting
        expr: |
          (
            llmhealth:burn:rate_1h{job="llm-health"} > 14.4 and llmhealth:burn:rate_5m{job="llm-health"} > 14.4
            or llmhealth:burn:rate_6h{job="llm-health"} > 6 and llmhealth:burn:rate_30m{job="llm-health"} > 6
            or llmhealth:burn:rate_30m{job="llm-health"} > 6
              and on (cluster, group, kind, target_namespace, name) ALERTS{job="llm-health", alertname=~"LLM.*BudgetBurn", alertstate="firing"}
          )
          unless on (cluster, group, kind, target_namespace, name) max_over_time(
            ALERTS{job="llm-health", alertname=~"LLMModelDown|LLMModelFailing|LLMLowPriorityDown", alertstate="firing"}[40m])
          unless on (cluster, group, kind, target_namespace, name) min_over_time(llmhealth:finding:open{job="llm-health", severity="critical"}[40m]) == 0
          unless on (cluster, group, kind, target_namespace, name) llmhealth_silenced{job="llm-health"}

  # Less often, since these read a day of samples for each model.
  - name: llm-health.availability
    interval: 4m
    rules:
      - record: llmhealth:availability:ratio_1h
        expr: avg_over_time(llmhealth:serving_up:min{job="llm-health"}[1h])
      - record: llmhealth:success:ratio_1h
        expr: 1 - avg_over_time(llmhealth:failed:ratio_5m{job="llm-health"}[1h])
      - record: llmhealth:verified:ratio_1h
        expr: |
          count_over_time(llmhealth:serving_up:min{job="llm-health"}[1h])
            / on (job) group_left () max by (job) (count_over_time(llmhealth:evaluation{job="llm-health"}[1h]))
          or on (cluster, group, kind, target_namespace, name) 0 * max by (job, cluster, group, kind, target_namespace, name) (llmhealth_target_info{job="llm-health"})
      - record: llmhealth:availability:ratio_1d
        expr: avg_over_time(llmhealth:serving_up:min{job="llm-health"}[1d])
      - record: llmhealth:success:ratio_1d
        expr: 1 - avg_over_time(llmhealth:failed:ratio_5m{job="llm-health"}[1d])
      - record: llmhealth:verified:ratio_1d
        expr: |
          count_over_time(llmhealth:serving_up:min{job="llm-health"}[1d])
            / on (job) group_left () max by (job) (count_over_time(llmhealth:evaluation{job="llm-health"}[1d]))
          or on (cluster, group, kind, target_namespace, name) 0 * max by (job, cluster, group, kind, target_namespace, name) (llmhealth_target_info{job="llm-health"})
