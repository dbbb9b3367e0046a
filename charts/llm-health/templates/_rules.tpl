{{/* The operator's permissions, grouped by where it needs them. rbac.yaml puts each group in its place. */}}

{{- define "llm-health.rules.cluster" -}}
- apiGroups: [apiextensions.k8s.io]
  resources: [customresourcedefinitions]
  verbs: [get]
- apiGroups: [""]
  resources: [namespaces{{ if .Values.rbac.readPods }}, nodes{{ end }}]
  verbs: [get]
- apiGroups: [admissionregistration.k8s.io]
  resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations]
  verbs: [get]
- apiGroups: [authorization.k8s.io]
  resources: [selfsubjectaccessreviews]
  verbs: [create]
{{- end }}

{{- define "llm-health.rules.targets" -}}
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
  resourceNames: [{{ .Values.config.probe.serviceAccount | quote }}]
  verbs: [create]
{{- end }}

{{- define "llm-health.rules.platform" -}}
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
{{- if .Values.rbac.readPods }}
- apiGroups: [""]
  resources: [pods]
  verbs: [list]
{{- end }}
{{- end }}

{{- define "llm-health.rules.events" -}}
- apiGroups: [events.k8s.io]
  resources: [events]
  verbs: [create, patch, list]
{{- end }}

{{/* RBAC cannot restrict `create` by name, hence two rules. */}}
{{- define "llm-health.rules.lease" -}}
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [{{ (include "llm-health.config" . | fromYaml).leaderElection.name | quote }}]
  verbs: [get, update]
{{- end }}

{{/* The operator creates this ConfigMap itself, so that no upgrade or rollback resets it. */}}
{{- define "llm-health.rules.state" -}}
- apiGroups: [""]
  resources: [configmaps]
  verbs: [create]
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [{{ printf "%s-state" (include "llm-health.config" . | fromYaml).leaderElection.name | quote }}]
  verbs: [get, update]
{{- end }}
