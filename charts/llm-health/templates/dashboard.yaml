{{- if .Values.dashboard.enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "llm-health.fullname" . }}-dashboard
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- merge (include "llm-health.labels" . | fromYaml) (.Values.dashboard.labels | default dict) | toYaml | nindent 4 }}
  {{- with .Values.dashboard.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
data:
  llm-health.json: |
    {{- $label := .Values.clusterLabel | default "cluster" }}
    {{- regexReplaceAll `([({]|, )cluster([,)}=])` (.Files.Get "dashboard.json") (printf "${1}%s${2}" $label) | trim | nindent 4 }}
{{- end }}
