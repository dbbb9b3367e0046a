image:
  # No image is published: build the Dockerfile, push it, and name it here.
  repository: llm-health
  # Empty: the chart's appVersion.
  tag: ""
  # sha256:..., used in place of the tag.
  digest: ""
  # Always, IfNotPresent or Never.
  pullPolicy: IfNotPresent
# For a private registry: [{name: my-pull-secret}].
imagePullSecrets: []

# One replica probes and reports; the others stand by. Above 1, the chart adds a PodDisruptionBudget
# and spreads the pods over nodes.
replicaCount: 1

# The operator's settings file. Durations are written 500ms, 30s, 5m or 1h30m; host patterns are globs.
config:
  # Serves /metrics, /healthz and /readyz. The container's port follows it.
  listen: ":8080"
  # The key that /metrics and /status want. Leave it unset: the chart mounts its Secret there.
  # keyFile: /var/run/secrets/llm-health/key
  # The namespaces to watch. Empty: all. With a list, Roles replace the cluster-wide access to namespaced
  # kinds.
  namespaces: []
  # More namespaces in which a controller is believed, besides upstream's own, that of its webhooks and that
  # of a shared Gateway. With `namespaces`, list all that hold the Gateways and the controllers, to read them.
  platformNamespaces: []
  # A label selector for the objects to monitor. Empty: all.
  selector: ""
  # Narrows the kinds to watch, of: llmisvc, externalmodel, externalprovider, legacymodel, isvc, maasmodelref.
  # Empty: every one that is installed.
  kinds: []
  # CRDs whose absence is a finding, even if nothing uses them yet. Unset: LLMInferenceService's, where its
  # controller runs or no watched kind is installed.
  # requiredCRDs: [llminferenceservices.serving.kserve.io]
  stuck:
    # How long a reconcile problem must last to be reported.
    after: 5m
    # How long a new service may take to become Ready.
    startup: 20m
  probe:
    # false: send no request to any model.
    enabled: true
    # Time between probes of one model.
    interval: 30s
    # Covers the whole exchange, up to generated output.
    timeout: 20s
    # Failures in a row that open a finding.
    failureThreshold: 3
    # A first token that keeps taking longer is RouteSlow.
    slow: 10s
    # false: never send GET /v1/models with the model header
    listByHeader: true
    # false: where a model has several pods, do not ask each of them for a token in every interval.
    replicas: true
    # CAs to trust besides the system's. `extraCA` sets this; set it yourself for a file in the image.
    # caFile: /etc/pki/company.pem
    # Route hostnames to resolve besides the Gateways' own. Any other is reached at its Gateway's address.
    allowedHosts: []
    # Connect elsewhere, keeping Host and the TLS name; the first match wins:
    # [{from: "llm.example.com:443", to: "gateway.ingress.svc:443"}].
    connectTo: []
    # The account, in a model's own namespace, whose credential is sent after a 401 or 403. It is the only
    # account for which the operator may request one. See `probeAccounts`.
    serviceAccount: llm-health-probe
    # That credential's audience. Unset: the API server's.
    # audience: my-gateway
    # Keys from `keySecrets`, each sent only to its hosts and for its namespaces:
    # [{hosts: [maas.example.com], namespaces: [llm], tokenFile: /keys/maas/token}].
    credentials: []
    # true: send credentials over plain HTTP too.
    tokensOverHTTP: false
    external:
      # true: send external models real requests, which their providers bill.
      allowBilled: false
      # Time between billed requests to one model.
      interval: 10m
      # Billed requests per model in any 24 hours.
      dailyLimit: 200
  events:
    # false: write no Kubernetes Events.
    enabled: true
  metrics:
    # Labels of the monitored objects to copy to llmhealth_target_info, for routing alerts to owners.
    labels: []
  slo:
    # The share of a model's requests that should succeed. The annotation llm-health/objective overrides it.
    objective: 0.99
  leaderElection:
    # Required for more than one replica. It also keeps two pods from reporting during a rollout.
    enabled: true
    # Where the Lease and the saved state live. Unset: the release's namespace.
    # namespace: llm-health
    # The Lease's name; the state is in the ConfigMap <name>-state. Unset: the name of the release's objects.
    # name: llm-health
  watch:
    # How long one watch request lasts before it is renewed.
    timeout: 60s
    # How often to look for CRDs that came or went.
    discovery: 10s
  # Upstream controllers to add. An entry with a built-in's name changes the fields it sets: name, label,
  # lease, webhooks, reconciles, needs, finalizers, carriesRequests, authorizesFrom, replaces.
  controllers: []

# Namespaces in which to create the account `config.probe.serviceAccount`, with a Role that may only get
# LLMInferenceServices and InferenceServices there. Needed where routes need a credential.
probeAccounts: []

extraCA:
  # A ConfigMap in the release's namespace with PEM certificates for probes to trust. Needed if a private CA
  # signs a Gateway's certificate. It is read at the start.
  configMap: ""
  # The key that holds them.
  key: ca.crt

# Secrets in the release's namespace to mount for `config.probe.credentials`, each key as the file
# /keys/<secret>/<key>. A changed Secret takes effect without a restart.
keySecrets: []

rbac:
  # false: bring your own roles and bindings, also for `probeAccounts`.
  create: true
  # List pods and get nodes, to say why a workload does not start and which replica fails. Pod specs can
  # hold credentials in plain environment variables; false withholds both, and findings say less.
  readPods: true

serviceAccount:
  # false: use the existing account `name`.
  create: true
  # Empty: the name of the release's objects.
  name: ""
  # Added to the account.
  annotations: {}

# /metrics and /status want the key in the Secret <name of the release's objects>-metrics. false: the chart makes
# it, and keeps it over upgrades. true: you make it. Do so with Argo CD or `helm template`, which cannot see the
# old key and would make a new one each time.
existingMetricsKey: false

# Groups that may run `llm-health status`, such as sre. They can read that key, and so /metrics too.
# system:authenticated would let every pod in.
statusReaders: []

service:
  # The port of the ClusterIP Service in front of /metrics.
  port: 8080
  # Added to the Service.
  annotations: {}

serviceMonitor:
  # true: have the Prometheus Operator scrape the pods. Needs its CRDs.
  enabled: false
  # Added to it. kube-prometheus-stack selects by its own release: {release: kube-prometheus-stack}.
  labels: {}
  # Time between scrapes.
  interval: 30s

# The label that tells clusters apart where they share a store. The series need not have it.
clusterLabel: cluster

# The alerts and recording rules of docs/alerts.md. Durations are Prometheus's: 90s, 2m, 1h30m.
prometheusRule:
  # true: create a PrometheusRule. Needs the Prometheus Operator's CRDs.
  enabled: false
  # Added to it, as for the ServiceMonitor.
  labels: {}
  # The URL at which you publish docs/runbook.md. Empty: alerts have no link, and a page has the usual fix.
  runbookURL: ""
  # Which down models wake someone: those in one of `namespaces`, and those with all of `labels`. The rest
  # are warnings. Both empty: every one.
  critical:
    namespaces: []
    # Each key must be in `config.metrics.labels` too.
    labels: {}
  # Added to every alert.
  additionalRuleLabels: {}
  # Alerts to leave out, as in {LLMReconcileStuck: true}.
  disabled: {}
  # Another `severity` or `for`, as in {LLMHealthAbsent: {severity: critical}}.
  customRules: {}
  # Time between evaluations.
  interval: 30s
  # How long a problem must last to fire.
  for:
    # Outages. Keep it above two probe intervals plus a scrape, or a Gateway's models page as it recovers.
    down: 2m
    # All other findings, and llm-health's own troubles.
    warning: 5m
    # Too many unverified models.
    unverified: 30m
  # How long a new leader has to find a problem again before its alert resolves. Keep it above
  # `config.stuck.after`.
  settle: 7m
  # No probe for this long means that probing has stopped. Keep it above `config.probe.interval`.
  probeGap: 10m
  # The share of models, from 0 to 1, that may refuse or block probes.
  unverifiedShare: 0.25

dashboard:
  # true: create a ConfigMap for Grafana's dashboard sidecar.
  enabled: false
  # What the sidecar selects by.
  labels:
    grafana_dashboard: "1"
  # Added to it, for example to choose a folder.
  annotations: {}

networkPolicy:
  # true: admit traffic to the metrics port only.
  enabled: false
  # NetworkPolicy peers that may reach that port. Empty: anyone.
  from: []
  # NetworkPolicy egress rules. Empty: no restriction. Rules must cover DNS, the API server, the Gateways
  # and the models' pods, or the operator reports its own isolation as their outage.
  egress: []

# For 5,000 probe requests an interval; see docs/performance.md. The memory limit holds them when all hang.
# No CPU limit: throttling would add to the latencies that the probes measure.
resources:
  requests:
    cpu: 200m
    memory: 256Mi
  limits:
    memory: 1Gi

# Restricted Pod Security. runAsUser and fsGroup are left out because OpenShift allots them per namespace.
podSecurityContext:
  runAsNonRoot: true
  seccompProfile:
    type: RuntimeDefault
# The container's half of the same.
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]

# More environment variables, as in a container spec. LLMHEALTH_* ones override `config`, but the chart's
# roles and ports follow `config` alone.
extraEnv: []
# Added to the pods.
podAnnotations: {}
# Added to the pods.
podLabels: {}

# As in a pod spec.
nodeSelector: {}
# As in a pod spec.
tolerations: []
# As in a pod spec.
affinity: {}
# As in a pod spec. Replaces the spreading that `replicaCount` above 1 brings.
topologySpreadConstraints: []
# As in a pod spec. A high priority keeps the monitor running on a cluster under pressure.
priorityClassName: ""

# Replaces the chart's name in labels and object names.
nameOverride: ""
# Replaces the name of the release's objects.
fullnameOverride: ""
