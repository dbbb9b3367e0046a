# Generated from charts/llm-health by hack/render-deploy.sh; edit the chart, not this file.
# No image is published: build the Dockerfile, push it, and put its name in the Deployment's image.
# /metrics stays closed until you create the Secret llm-health-metrics: see docs/install.md.
apiVersion: v1
kind: Namespace
metadata:
  name: llm-health
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: "llm-health"
  namespace: "llm-health"
  labels:
    app.kubernetes.io/name: "llm-health"
    app.kubernetes.io/instance: "llm-health"
    app.kubernetes.io/version: "0.2.0"
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: "llm-health"
  namespace: "llm-health"
  labels:
    app.kubernetes.io/name: "llm-health"
    app.kubernetes.io/instance: "llm-health"
    app.kubernetes.io/version: "0.2.0"
data:
  config.yaml: |
    controllers: []
    events:
      enabled: true
    kinds: []
    leaderElection:
      enabled: true
      name: llm-health
      namespace: llm-health
    listen: :8080
    metrics:
      labels: []
    namespaces: []
    platformNamespaces: []
    probe:
      allowedHosts: []
      connectTo: []
      credentials: []
      enabled: true
      external:
        allowBilled: false
        dailyLimit: 200
        interval: 10m
      failureThreshold: 3
      interval: 30s
      listByHeader: true
      replicas: true
      serviceAccount: llm-health-probe
      slow: 10s
      timeout: 20s
      tokensOverHTTP: false
    selector: ""
    slo:
      objective: 0.99
    stuck:
      after: 5m
      startup: 20m
    watch:
      discovery: 10s
      timeout: 60s
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "llm-health"
  labels:
    app.kubernetes.io/name: "llm-health"
    app.kubernetes.io/instance: "llm-health"
    app.kubernetes.io/version: "0.2.0"
rules:
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get]
  - apiGroups: [""]
    resources: [namespaces, nodes]
    verbs: [get]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations]
    verbs: [get]
  - apiGroups: [authorization.k8s.io]
    resources: [selfsubjectaccessreviews]
    verbs: [create]
  - apiGroups: [serving.kserve.io]
    resources: [llminferenceservices, inferenceservices]
    verbs: [list, watch]
  - apiGroups: [inference.opendatahub.io]
    resources: [externalmodels, externalproviders]
    verbs: [list, watch]
  - apiGroups: [maas.opendatahub.io]
    resources: [externalmodels, maasmodelrefs]
    verbs: [list, watch]
  - apiGroups: [gateway.networking.k8s.io]
    resources: [httproutes]
    verbs: [list, watch]
  - apiGroups: [leaderworkerset.x-k8s.io]
    resources: [leaderworkersets]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [serviceaccounts/token]
    resourceNames: ["llm-health-probe"]
    verbs: [create]
  - apiGroups: [gateway.networking.k8s.io]
    resources: [gateways]
    verbs: [list, watch]
  - apiGroups: [serving.kserve.io]
    resources: [llminferenceserviceconfigs]
    verbs: [list, watch]
  - apiGroups: [maas.opendatahub.io]
    resources: [maassubscriptions, maasauthpolicies]
    verbs: [list, watch]
  - apiGroups: [kuadrant.io]
    resources: [authpolicies]
    verbs: [list, watch]
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [services]
    verbs: [get]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create, patch, list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: "llm-health"
  labels:
    app.kubernetes.io/name: "llm-health"
    app.kubernetes.io/instance: "llm-health"
    app.kubernetes.io/version: "0.2.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: "llm-health"
subjects:
  - kind: ServiceAccount
    name: "llm-health"
    namespace: "llm-health"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: "llm-health"
  namespace: "llm-health"
  labels:
    app.kubernetes.io/name: "llm-health"
    app.kubernetes.io/instance: "llm-health"
    app.kubernetes.io/version: "0.2.0"
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: ["llm-health"]
    verbs: [get, update]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: ["llm-health-state"]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: "llm-health"
  namespace: "llm-health"
  labels:
    app.kubernetes.io/name: "llm-health"
    app.kubernetes.io/instance: "llm-health"
    app.kubernetes.io/version: "0.2.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: "llm-health"
subjects:
  - kind: ServiceAccount
    name: "llm-health"
    namespace: "llm-health"
---
apiVersion: v1
kind: Service
metadata:
  name: "llm-health"
  namespace: "llm-health"
  labels:
    app.kubernetes.io/name: "llm-health"
    app.kubernetes.io/instance: "llm-health"
    app.kubernetes.io/version: "0.2.0"
spec:
  selector:
    app.kubernetes.io/name: "llm-health"
    app.kubernetes.io/instance: "llm-health"
  ports:
    - name: metrics
      port: 8080
      targetPort: metrics
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: "llm-health"
  namespace: "llm-health"
  labels:
    app.kubernetes.io/name: "llm-health"
    app.kubernetes.io/instance: "llm-health"
    app.kubernetes.io/version: "0.2.0"
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: "llm-health"
      app.kubernetes.io/instance: "llm-health"
  template:
    metadata:
      labels:
        app.kubernetes.io/instance: llm-health
        app.kubernetes.io/name: llm-health
        app.kubernetes.io/version: 0.2.0
      annotations:
        checksum/config: "fc7649370e7cfb395e1fddce6000ed1f6ada7386fd6185fb05487174beb1a8a4"
    spec:
      serviceAccountName: "llm-health"
      automountServiceAccountToken: true
      # A Service named llmhealth would inject LLMHEALTH_* variables, which are read as settings.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: llm-health
          image: "llm-health:0.2.0"
          imagePullPolicy: IfNotPresent
          args: [run, --config, /etc/llm-health/config.yaml]
          ports:
            - name: metrics
              containerPort: 8080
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
            limits:
              memory: 1Gi
            requests:
              cpu: 200m
              memory: 256Mi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true
          volumeMounts:
            - {name: config, mountPath: /etc/llm-health, readOnly: true}
            - {name: metrics-key, mountPath: /var/run/secrets/llm-health, readOnly: true}
      volumes:
        - name: config
          configMap:
            name: "llm-health"
        # Optional: without a key the port stays closed, and probes and Events go on.
        - name: metrics-key
          secret:
            secretName: "llm-health-metrics"
            optional: true
