{{- if .Values.rbac.create }}
{{- $config := include "llm-health.config" . | fromYaml }}

{{- /* The groups of _rules.tpl that each namespace gets. The key "" stands for the whole cluster. */}}
{{- $grants := dict "" (list "cluster") }}
{{- range $config.namespaces | default (list "") }}
{{- $_ := set $grants . (concat (get $grants . | default list) (list "targets" "platform" "events")) }}
{{- end }}
{{- if $config.namespaces }}
{{- range $config.platformNamespaces }}
{{- $_ := set $grants . (concat (get $grants . | default list) (list "platform" "events")) }}
{{- end }}
{{- /* Events about CRDs and terminating namespaces can only be stored in `default`. */}}
{{- $_ := set $grants "default" (append (get $grants "default" | default list) "events") }}
{{- end }}
{{- range include "llm-health.goneNamespaces" . | fromJsonArray }}
{{- $_ := unset $grants . }}
{{- end }}
{{- $home := $config.leaderElection.namespace }}
{{- $own := $config.leaderElection.enabled | ternary (list "lease" "state") (list "state") }}
{{- $_ := set $grants $home (concat (get $grants $home | default list) $own) }}

{{- $name := include "llm-health.roleName" . | quote }}
{{- range $namespace, $groups := $grants }}
{{- $kind := empty $namespace | ternary "ClusterRole" "Role" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  name: {{ $name }}
  {{- with $namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels:
    {{- include "llm-health.labels" $ | nindent 4 }}
rules:
  {{- range uniq $groups }}
  {{- include (print "llm-health.rules." .) $ | nindent 2 }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: {{ $name }}
  {{- with $namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels:
    {{- include "llm-health.labels" $ | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ $name }}
subjects:
  - kind: ServiceAccount
    name: {{ include "llm-health.serviceAccountName" $ | quote }}
    namespace: {{ $.Release.Namespace | quote }}
{{- end }}
{{- end }}
