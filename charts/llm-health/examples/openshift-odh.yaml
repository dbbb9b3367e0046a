# Open Data Hub on OpenShift, with user-workload monitoring turned on. Replace `llm` with the namespaces of
# your models, and set image.repository. The default security contexts are written for restricted-v2.

replicaCount: 2

# Open Data Hub's routes want a token, so those in other namespaces stay unknown.
probeAccounts: [llm]

config:
  # The controllers, and the default Gateway with its payload processors. On OpenShift AI the first is
  # redhat-ods-applications.
  platformNamespaces: [opendatahub, openshift-ingress]
  requiredCRDs:
    - llminferenceservices.serving.kserve.io
    # With Models as a Service, add these: the payload processor exits without them.
    # - externalmodels.inference.opendatahub.io
    # - externalproviders.inference.opendatahub.io

# OpenShift puts this ConfigMap in every namespace. If another private CA signs your Gateway's
# certificate, name a ConfigMap that holds that one: tokens travel only over verified TLS.
extraCA:
  configMap: openshift-service-ca.crt
  key: service-ca.crt

serviceMonitor:
  enabled: true
prometheusRule:
  enabled: true
  # Where you publish docs/runbook.md, so that a page links to it.
  # runbookURL: https://git.example.com/llm-health/docs/runbook.md
