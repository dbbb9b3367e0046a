{{- define "llm-health.name" -}}
{{ .Values.nameOverride | default .Chart.Name }}
{{- end }}

{{- define "llm-health.fullname" -}}
{{- $name := include "llm-health.name" . }}
{{- $full := contains $name .Release.Name | ternary .Release.Name (printf "%s-%s" .Release.Name $name) }}
{{- .Values.fullnameOverride | default $full | trunc 63 | trimSuffix "-" }}
{{- end }}

{{/* Roles reach beyond the release's namespace, where releases of the same name would collide. */}}
{{- define "llm-health.roleName" -}}
{{ list (include "llm-health.fullname" .) .Release.Namespace | uniq | join "-" }}
{{- end }}

{{- define "llm-health.serviceAccountName" -}}
{{ .Values.serviceAccount.name | default (include "llm-health.fullname" .) }}
{{- end }}

{{/* The Secret with the key to /metrics and /status. `llm-health status` derives this name from the Service's. */}}
{{- define "llm-health.metricsKey" -}}
{{ include "llm-health.fullname" . }}-metrics
{{- end }}

{{- define "llm-health.selectorLabels" -}}
app.kubernetes.io/name: {{ include "llm-health.name" . | quote }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "llm-health.labels" -}}
{{ include "llm-health.selectorLabels" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" }}
{{- end }}

{{/* The metadata of an object that is named after the release and lives in its namespace. */}}
{{- define "llm-health.metadata" -}}
name: {{ include "llm-health.fullname" . | quote }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "llm-health.labels" . | nindent 2 }}
{{- end }}

{{/* The same, with more labels. Takes the root and those labels. */}}
{{- define "llm-health.metadataWith" -}}
{{- $metadata := include "llm-health.metadata" (first .) | fromYaml }}
{{- merge $metadata (dict "labels" (last . | default dict)) | toYaml }}
{{- end }}

{{/* Prometheus's `job` label, which tells this release's series from another's. */}}
{{- define "llm-health.job" -}}
{{ include "llm-health.roleName" . }}
{{- end }}

{{- define "llm-health.image" -}}
{{- with .Values.image }}
{{- if .digest }}{{ .repository }}@{{ .digest }}
{{- else }}{{ .repository }}:{{ .tag | default $.Chart.AppVersion }}
{{- end }}
{{- end }}
{{- end }}

{{/*
The listed namespaces that are absent or being deleted, as a JSON list: an object in one would fail the whole upgrade.
With no cluster every lookup is empty, and then none counts as gone. Ours may be yet to be created, hence `default`.
*/}}
{{- define "llm-health.goneNamespaces" -}}
{{- $gone := list }}
{{- $listed := .Values.probeAccounts | default list }}
{{- if and .Values.rbac.create .Values.config.namespaces }}
{{- $listed = concat $listed .Values.config.namespaces (.Values.config.platformNamespaces | default list) }}
{{- end }}
{{- if and $listed (or (lookup "v1" "Namespace" "" .Release.Namespace) (lookup "v1" "Namespace" "" "default")) }}
{{- range without (uniq $listed) .Release.Namespace }}
{{- if ne (lookup "v1" "Namespace" "" . | dig "status" "phase" "") "Active" }}
{{- $gone = append $gone . }}
{{- end }}
{{- end }}
{{- end }}
{{- toJson $gone }}
{{- end }}

{{/* The settings file: `config`, with what only the release knows filled in. */}}
{{- define "llm-health.config" -}}
{{- $config := deepCopy .Values.config }}
{{- $lease := $config.leaderElection }}
{{- $_ := set $lease "namespace" ($lease.namespace | default .Release.Namespace) }}
{{- $_ = set $lease "name" ($lease.name | default (include "llm-health.fullname" .)) }}
{{- if .Values.extraCA.configMap }}
{{- $_ = set $config.probe "caFile" (printf "/ca/%s" .Values.extraCA.key) }}
{{- end }}
{{- toYaml $config }}
{{- end }}

{{/* What llmhealth_target_info calls a label of the object. */}}
{{- define "llm-health.ownerLabel" -}}
label_{{ regexReplaceAll "[^a-zA-Z0-9]" . "_" }}
{{- end }}
