{{- $name := .Values.config.probe.serviceAccount | quote }}
{{- $gone := include "llm-health.goneNamespaces" . | fromJsonArray }}
{{- range .Values.probeAccounts }}
{{- if not (has . $gone) }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ quote . }}
  labels:
    {{- include "llm-health.labels" $ | nindent 4 }}
automountServiceAccountToken: false
{{- if $.Values.rbac.create }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: {{ quote . }}
  labels:
    {{- include "llm-health.labels" $ | nindent 4 }}
rules:
  - apiGroups: [serving.kserve.io]
    resources: [llminferenceservices, inferenceservices]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}
  namespace: {{ quote . }}
  labels:
    {{- include "llm-health.labels" $ | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ $name }}
subjects:
  - kind: ServiceAccount
    name: {{ $name }}
    namespace: {{ quote . }}
{{- end }}
{{- end }}
{{- end }}
