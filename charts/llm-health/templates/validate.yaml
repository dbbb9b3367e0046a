{{- /* Rules that span several values, for which the schema could not give a useful message. */}}
{{- $config := .Values.config }}

{{- if and (gt (int .Values.replicaCount) 1) (not $config.leaderElection.enabled) }}
{{- fail "replicaCount above 1 needs config.leaderElection.enabled, or every replica probes and reports" }}
{{- end }}

{{- if and (not .Values.serviceAccount.create) (not .Values.serviceAccount.name) }}
{{- fail "serviceAccount.name is required when serviceAccount.create is false" }}
{{- end }}

{{- if has $config.probe.serviceAccount (list "default" (include "llm-health.serviceAccountName" .)) }}
{{- fail "config.probe.serviceAccount must be an account made for probes alone: its tokens are sent to routes" }}
{{- end }}

{{- if and .Values.extraCA.configMap $config.probe.caFile }}
{{- fail "set extraCA.configMap or config.probe.caFile, not both" }}
{{- end }}

{{- range .Values.probeAccounts }}
{{- if and $config.namespaces (not (has . $config.namespaces)) }}
{{- fail (printf "probeAccounts lists %s, which config.namespaces does not watch" .) }}
{{- end }}
{{- end }}

{{- range $key, $_ := .Values.prometheusRule.critical.labels }}
{{- if not (has $key $config.metrics.labels) }}
{{- fail (printf "prometheusRule.critical.labels uses %s: add it to config.metrics.labels, or no model would match" $key) }}
{{- end }}
{{- end }}
