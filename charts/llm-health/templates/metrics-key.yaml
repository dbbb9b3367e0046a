{{- if not .Values.existingMetricsKey }}
{{- $name := include "llm-health.metricsKey" . }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ quote $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "llm-health.labels" . | nindent 4 }}
data:
  {{- /* An upgrade keeps the key, since scrapers may hold copies of it. */}}
  key: {{ lookup "v1" "Secret" .Release.Namespace $name | dig "data" "key" (randAlphaNum 43 | b64enc) | quote }}
{{- end }}
