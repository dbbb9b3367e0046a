{{- if .Values.prometheusRule.enabled }}
{{- $rule := .Values.prometheusRule }}
{{- $jobName := include "llm-health.job" . }}
{{- $job := printf "job=%q" $jobName }}
{{- $added := $rule.additionalRuleLabels | default dict }}
{{- $cluster := .Values.clusterLabel | default "cluster" }}
{{- /* A label that the alerts get from us is not on the series, so matching must go by one that neither has. */}}
{{- $in := ternary "llmhealth_no_cluster" $cluster (hasKey $added $cluster) }}
{{- /* Follows each series of a leader's, to leave out those of one that another has replaced. */}}
{{- $current := printf "unless on (%s, instance) llmhealth:leader:deposed{%s}" $in $job }}
{{- $words := "topic, reason, severity, layer, failing, detail, command, id, cause" }}
{{- $subject := printf "%s, group, kind, target_namespace, name" $in }}
{{- $alerts := (.Files.Get "alerts.yaml" | fromYaml).alerts }}

{{- $owners := list }}
{{- range .Values.config.metrics.labels }}
{{- $owners = append $owners (include "llm-health.ownerLabel" .) }}
{{- end }}

{{- $names := list }}
{{- $pages := list }}
{{- range $alerts }}
{{- $names = append $names .alert }}
{{- if eq .severity "critical" }}{{ $pages = append $pages .alert }}{{ end }}
{{- end }}
{{- $disabled := $rule.disabled | default dict }}
{{- $custom := $rule.customRules | default dict }}
{{- range keys $disabled $custom }}
{{- if not (has . $names) }}{{ fail (printf "prometheusRule: there is no alert named %s" .) }}{{ end }}
{{- end }}

{{- /* Selectors of the targets that may wake someone. None: all may. */}}
{{- $chosen := list }}
{{- with $rule.critical.namespaces }}
{{- $chosen = append $chosen (printf "target_namespace=~%q" (join "|" .)) }}
{{- end }}
{{- with $rule.critical.labels }}
{{- $matchers := list }}
{{- range $key, $value := . }}
{{- $matchers = append $matchers (printf "%s=%q" (include "llm-health.ownerLabel" $key) $value) }}
{{- end }}
{{- $chosen = append $chosen (join ", " $matchers) }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "llm-health.metadataWith" (list . $rule.labels) | nindent 2 }}
spec:
  groups:
    # Each rule reads those before it, so they share a group.
    - name: {{ $jobName }}.alerts
      interval: {{ $rule.interval }}
      rules:
        # A leader that is cut off from the API server goes on, since it cannot know that another has taken over.
        - record: llmhealth:leader:deposed
          expr: |
            llmhealth_leader{ {{- $job }}} == 1
            and llmhealth_lease_held{ {{- $job }}} == 0
            and on (job, {{ $in }}) llmhealth_lease_held{ {{- $job }}} == 1

        # One process has led for long enough to have found every problem again.
        - record: llmhealth:leader:settled
          expr: |
            max by (job, {{ $in }}) (
              min_over_time(llmhealth_leader{ {{- $job }}}[{{ $rule.settle }}]) == 1
              and process_start_time_seconds{ {{- $job }}} == process_start_time_seconds{ {{- $job }}} offset {{ $rule.settle }}
              {{ $current }}
            )

        # What the operator says deserves an alert, one per subject and topic, free of the labels of our pods.
        - record: llmhealth:finding:reported
          expr: |
            topk by ({{ $subject }}, topic) (1, max by (job, {{ $subject }}, {{ $words }}{{ range $owners }}, {{ . }}{{ end }}) (
              llmhealth_problem{ {{- $job }}} {{ $current }}
            ))
        {{- if $chosen }}

        - record: llmhealth:target:critical
          expr: |
            max by (job, {{ $subject }}) (
              {{- range $index, $selector := $chosen }}
              {{ if $index }}or {{ end }}llmhealth_target_info{ {{- $job }}, {{ $selector }}}
              {{- end }}
            )

        # Outages that are not of a critical target, are the cause of none, and have not paged already.
        - record: llmhealth:finding:low_priority
          labels: {priority: low}
          expr: |
            llmhealth:finding:reported{ {{- $job }}, severity="critical", topic=~"route|gateway|node"}
            unless on ({{ $subject }}) llmhealth:target:critical{ {{- $job }}}
            unless on ({{ $in }}, id) label_replace(
              llmhealth:finding:reported{ {{- $job }}} and on ({{ $subject }}) llmhealth:target:critical{ {{- $job }}},
              "id", "$1", "cause", "(.*)")
            unless on ({{ $subject }}) ALERTS{ {{- $job }}, alertname=~{{ join "|" $pages | quote }}, alertstate="firing"}
        {{- end }}
        {{- $reported := printf "llmhealth:finding:reported{%s}" $job }}
        {{- if $chosen }}
        {{- $reported = printf "(llmhealth:finding:low_priority{%s} or ignoring (priority) %s)" $job $reported }}
        {{- end }}

        # Left from the last evaluation, while no leader has had the time to confirm or to refute them.
        - record: llmhealth:finding:held
          expr: |
            llmhealth:finding:open{ {{- $job }}}
            unless on ({{ $in }}) llmhealth:leader:settled{ {{- $job }}}
            unless on ({{ $subject }}) (
              (llmhealth_silenced{ {{- $job }}} or llmhealth_serving_state{ {{- $job }}, state=~"stopped|idle"})
              {{ $current }})
            unless (llmhealth:finding:open{ {{- $job }}, severity="critical"}
              and on ({{ $subject }}) (llmhealth_serving_up{ {{- $job }}} == 1 {{ $current }}))
            unless (llmhealth:finding:open{ {{- $job }}, topic="reconcile"}
              and on ({{ $subject }}) (llmhealth_reconcile_state{ {{- $job }}, state="ok"} {{ $current }}))
            unless (llmhealth:finding:open{ {{- $job }}, topic=~"route|reconcile"}
              and on ({{ $in }}) llmhealth_leader{ {{- $job }}} == 1
              unless on ({{ $subject }}) (llmhealth_target_info{ {{- $job }}} {{ $current }}))

        # 1 starts an alert. 0, for one that is explained or held, only keeps it firing.
        - record: llmhealth:finding:open
          expr: |
            {{ $reported }}
            or on ({{ $subject }}, topic) 0 * llmhealth:finding:held{ {{- $job }}}

        {{- $critical := printf "llmhealth:budget{%s}" $job }}
        {{- if $chosen }}{{ $critical = printf "llmhealth:target:critical{%s}" $job }}{{ end }}
        {{- $deployment := printf "-n %s deployment/%s" .Release.Namespace (include "llm-health.fullname" .) }}
        {{- range $alerts }}
        {{- if not (get $disabled .alert) }}
        {{- $own := get $custom .alert | default dict }}
        {{- $firing := printf "ALERTS{%s, alertname=%q, alertstate=\"firing\"}" $job .alert }}

        - alert: {{ .alert }}
          expr: |
            {{- if .findings }}
            topk by ({{ $subject }}) (1,
              llmhealth:finding:open{ {{- $job }}, {{ .findings }}} > 0
              or llmhealth:finding:open{ {{- $job }}, {{ .findings }}}
                and on ({{ $subject }}) {{ $firing }}
            )
            {{- else }}
            {{- .expr | trim | replace "$JOB" $job | replace "$SUBJECT" $subject | replace "$FIRING" $firing
              | replace "$CURRENT" $current | replace "$CRITICAL" $critical
              | replace "$CLUSTER" $in | replace "$OWNERS" (join ", " (prepend $owners "target_namespace"))
              | replace "$PROBE_GAP" $rule.probeGap | replace "$UNVERIFIED_SHARE" (toString $rule.unverifiedShare)
              | nindent 12 }}
            {{- end }}
          for: {{ $own.for | default (get $rule.for .for) }}
          {{- $labels := dict "severity" ($own.severity | default .severity) "namespace" $.Release.Namespace }}
          {{- /* An empty value drops the label, so that the alert is the same one after a change of reason. */}}
          {{- if .findings }}
          {{- range list "reason" "layer" "topic" "priority" "failing" "detail" "command" "id" "cause" }}
          {{- $_ := set $labels . "" }}
          {{- end }}
          {{- end }}
          {{- range $key, $value := $added }}
          {{- $_ := set $labels $key $value }}
          {{- end }}
          labels: {{ toJson $labels }}
          annotations:
            summary: {{ printf "%s{{ with $labels.%s }} in {{ . }}{{ end }}" .summary $cluster | quote }}
            description: {{ .description | replace "$DEPLOYMENT" $deployment | quote }}
            {{- if contains "://" $rule.runbookURL }}
            runbook_url: {{ printf "%s#%s" $rule.runbookURL (lower .alert) | quote }}
            {{- else if .fix }}
            fix: {{ quote .fix }}
            {{- end }}
            {{- if .findings }}
            reason: {{ quote "{{ $labels.reason }}" }}
            layer: {{ quote "{{ $labels.layer }}" }}
            {{- end }}
        {{- end }}
        {{- end }}

    - name: {{ $jobName }}.samples
      interval: {{ $rule.interval }}
      rules:
        - record: llmhealth:serving_up:min
          expr: min by (job, {{ $subject }}) (llmhealth_serving_up{ {{- $job }}} {{ $current }})
        # Counts time even while llm-health is away.
        - record: llmhealth:evaluation
          expr: vector(1)
          labels: {job: {{ quote $jobName }}}

    - name: {{ $jobName }}.objectives
      interval: 1m
      rules:
        - record: llmhealth:budget
          expr: 1 - max by (job, {{ $subject }}{{ range $owners }}, {{ . }}{{ end }}) (llmhealth_objective{ {{- $job }}} {{ $current }})
        - record: llmhealth:failed:ratio_5m
          expr: |
            sum by (job, {{ $subject }}) (rate(llmhealth_slo_requests_total{ {{- $job }}, outcome="failure"}[5m]) {{ $current }})
            / (sum by (job, {{ $subject }}) (rate(llmhealth_slo_requests_total{ {{- $job }}}[5m]) {{ $current }}) > 0)
        # How many times faster than its objective allows a model fails. Time with no data counts as no failure,
        # so that one bad minute of a new model is no bad hour.
        {{- range list (list "5m" 5) (list "30m" 30) (list "1h" 60) (list "6h" 360) }}
        - record: llmhealth:burn:rate_{{ first . }}
          expr: |
            1 / llmhealth:budget{ {{- $job }}} * on ({{ $subject }}) group_left ()
            {{- if eq (first .) "5m" }} llmhealth:failed:ratio_5m{ {{- $job }}}
            {{- else }} sum_over_time(llmhealth:failed:ratio_5m{ {{- $job }}}[{{ first . }}:1m]) / {{ last . }}
            {{- end }}
        {{- end }}
        # One that fires stays until a half hour is good, so failures that come in fits are one alert.
        # After an outage that had an alert, its own or its cause's, the short windows must pass before a burn counts.
        - record: llmhealth:burn:alerting
          expr: |
            (
              llmhealth:burn:rate_1h{ {{- $job }}} > 14.4 and llmhealth:burn:rate_5m{ {{- $job }}} > 14.4
              or llmhealth:burn:rate_6h{ {{- $job }}} > 6 and llmhealth:burn:rate_30m{ {{- $job }}} > 6
              or llmhealth:burn:rate_30m{ {{- $job }}} > 6
                and on ({{ $subject }}) ALERTS{ {{- $job }}, alertname=~"LLM.*BudgetBurn", alertstate="firing"}
            )
            unless on ({{ $subject }}) max_over_time(
              ALERTS{ {{- $job }}, alertname=~"LLMModelDown|LLMModelFailing|LLMLowPriorityDown", alertstate="firing"}[40m])
            unless on ({{ $subject }}) min_over_time(llmhealth:finding:open{ {{- $job }}, severity="critical"}[40m]) == 0
            unless on ({{ $subject }}) llmhealth_silenced{ {{- $job }}}

    # Less often, since these read a day of samples for each model.
    - name: {{ $jobName }}.availability
      interval: 4m
      rules:
        {{- range list "1h" "1d" }}
        - record: llmhealth:availability:ratio_{{ . }}
          expr: avg_over_time(llmhealth:serving_up:min{ {{- $job }}}[{{ . }}])
        - record: llmhealth:success:ratio_{{ . }}
          expr: 1 - avg_over_time(llmhealth:failed:ratio_5m{ {{- $job }}}[{{ . }}])
        - record: llmhealth:verified:ratio_{{ . }}
          expr: |
            count_over_time(llmhealth:serving_up:min{ {{- $job }}}[{{ . }}])
              / on (job) group_left () max by (job) (count_over_time(llmhealth:evaluation{ {{- $job }}}[{{ . }}]))
            or on ({{ $subject }}) 0 * max by (job, {{ $subject }}) (llmhealth_target_info{ {{- $job }}})
        {{- end }}
{{- end }}
