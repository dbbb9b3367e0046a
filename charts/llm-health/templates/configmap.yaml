apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "llm-health.metadata" . | nindent 2 }}
data:
  config.yaml: |
    {{- include "llm-health.config" . | nindent 4 }}
