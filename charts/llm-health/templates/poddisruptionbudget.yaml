{{- if gt (int .Values.replicaCount) 1 }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "llm-health.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  # A broken monitor must not hold up a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "llm-health.selectorLabels" . | nindent 6 }}
{{- end }}
