apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "llm-health.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicaCount }}
  selector:
    matchLabels:
      {{- include "llm-health.selectorLabels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "llm-health.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      annotations:
        checksum/config: {{ include "llm-health.config" . | sha256sum | quote }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      serviceAccountName: {{ include "llm-health.serviceAccountName" . | quote }}
      automountServiceAccountToken: true
      # A Service named llmhealth would inject LLMHEALTH_* variables, which are read as settings.
      enableServiceLinks: false
      securityContext:
        {{- toYaml .Values.podSecurityContext | nindent 8 }}
      containers:
        - name: llm-health
          image: {{ include "llm-health.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [run, --config, /etc/llm-health/config.yaml]
          {{- with .Values.extraEnv }}
          env:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            - name: metrics
              containerPort: {{ splitList ":" .Values.config.listen | last }}
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
            # A minute: enough to start on a busy node.
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            timeoutSeconds: 5
          # A bad setting ends the process with one line, which `kubectl describe pod` then shows.
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            {{- toYaml .Values.securityContext | nindent 12 }}
          volumeMounts:
            - {name: config, mountPath: /etc/llm-health, readOnly: true}
            - {name: metrics-key, mountPath: /var/run/secrets/llm-health, readOnly: true}
            {{- if .Values.extraCA.configMap }}
            - {name: ca, mountPath: /ca, readOnly: true}
            {{- end }}
            {{- /* Whole directories, because the kubelet never updates a subPath mount. */}}
            {{- range $index, $secret := .Values.keySecrets }}
            - {name: key-{{ $index }}, mountPath: /keys/{{ $secret }}, readOnly: true}
            {{- end }}
      volumes:
        - name: config
          configMap:
            name: {{ include "llm-health.fullname" . | quote }}
        # Optional: without a key the port stays closed, and probes and Events go on.
        - name: metrics-key
          secret:
            secretName: {{ include "llm-health.metricsKey" . | quote }}
            optional: true
        {{- with .Values.extraCA.configMap }}
        - name: ca
          configMap:
            name: {{ quote . }}
        {{- end }}
        {{- range $index, $secret := .Values.keySecrets }}
        - name: key-{{ $index }}
          secret:
            secretName: {{ quote $secret }}
        {{- end }}
      {{- range $field := list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" "topologySpreadConstraints" }}
      {{- with get $.Values $field }}
      {{ $field }}:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      {{- if and (gt (int .Values.replicaCount) 1) (not .Values.topologySpreadConstraints) }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "llm-health.selectorLabels" . | nindent 14 }}
      {{- end }}
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
