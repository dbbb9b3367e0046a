{{- if .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "llm-health.metadataWith" (list . .Values.serviceMonitor.labels) | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "llm-health.selectorLabels" . | nindent 6 }}
  endpoints:
    - port: metrics
      interval: {{ .Values.serviceMonitor.interval }}
      # By a Secret, since OpenShift's user-workload monitoring refuses a token file.
      authorization:
        type: Bearer
        credentials:
          name: {{ include "llm-health.metricsKey" . | quote }}
          key: key
      relabelings:
        - action: replace
          targetLabel: job
          replacement: {{ include "llm-health.job" . | quote }}
{{- end }}
