{{- $service := include "llm-health.fullname" . }}
{{- $name := printf "%s-test" ($service | trunc 58 | trimSuffix "-") }}
{{- /* Not the operator's labels, or its Service and its disruption budget would count this pod. */}}
{{- $selector := dict "app.kubernetes.io/name" $name "app.kubernetes.io/instance" .Release.Name }}
{{- $labels := merge (dict) $selector (include "llm-health.labels" . | fromYaml) }}
apiVersion: v1
kind: Pod
metadata:
  name: {{ quote $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- toYaml $labels | nindent 4 }}
  annotations:
    helm.sh/hook: test
    # A pod that failed stays, for its log.
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  restartPolicy: Never
  automountServiceAccountToken: false
  enableServiceLinks: false
  securityContext:
    {{- toYaml .Values.podSecurityContext | nindent 4 }}
  containers:
    - name: test
      image: {{ include "llm-health.image" . | quote }}
      imagePullPolicy: {{ .Values.image.pullPolicy }}
      command:
        - python3
        - -c
        - |
          import re, sys, time
          from pathlib import Path
          from urllib.request import Request, urlopen

          KEY = Path("/var/run/secrets/llm-health/key")

          def trouble(url):
              try:
                  urlopen(f"{url}/readyz", timeout=5)
              except OSError as error:
                  return f"llm-health is not ready at {url}: {error}"
              try:
                  key = "".join(KEY.read_text().split()) if KEY.exists() else ""
                  request = Request(f"{url}/metrics", headers={"Authorization": f"Bearer {key}"})
                  metrics = urlopen(request, timeout=5).read().decode()
              except OSError as error:
                  return f"cannot read {url}/metrics with the key in the Secret {{ include "llm-health.metricsKey" . }}: {error}"
              blind = re.findall(r'^llmhealth_watch_up\{resource="(.+)"\} 0$', metrics, re.MULTILINE)
              return blind and f"llm-health cannot watch {', '.join(blind)}; its log says why"

          url, deadline = sys.argv[1], time.monotonic() + float(sys.argv[2])
          while problem := trouble(url):
              if time.monotonic() > deadline:
                  sys.exit(problem)
              time.sleep(1)
          print("llm-health is ready, and none of its watches is failing")
      # Where to look, and for how many seconds.
      args: ["http://{{ $service }}.{{ .Release.Namespace }}.svc:{{ .Values.service.port }}", "60"]
      terminationMessagePolicy: FallbackToLogsOnError
      # A namespace with a quota refuses a pod without them.
      resources:
        {{- toYaml .Values.resources | nindent 8 }}
      securityContext:
        {{- toYaml .Values.securityContext | nindent 8 }}
      volumeMounts:
        - {name: metrics-key, mountPath: /var/run/secrets/llm-health, readOnly: true}
  volumes:
    - name: metrics-key
      secret:
        secretName: {{ include "llm-health.metricsKey" . | quote }}
        optional: true
  {{- range $field := list "imagePullSecrets" "nodeSelector" "tolerations" }}
  {{- with get $.Values $field }}
  {{ $field }}:
    {{- toYaml . | nindent 4 }}
  {{- end }}
  {{- end }}
{{- if and .Values.networkPolicy.enabled .Values.networkPolicy.from }}
---
# Lets the pod past networkPolicy.from while the test runs.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ quote $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- toYaml $labels | nindent 4 }}
  annotations:
    helm.sh/hook: test
    helm.sh/hook-weight: "-1"
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  podSelector:
    matchLabels:
      {{- include "llm-health.selectorLabels" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports:
        - port: metrics
      from:
        - podSelector:
            matchLabels:
              {{- toYaml $selector | nindent 14 }}
{{- end }}
