#!/usr/bin/env bash
# Builds the image, installs the chart on a new kind cluster, and follows one incident, a missing CRD,
# from its Warning Event to its recovery. Needs Docker, kind, kubectl and Helm.
# Usage: hack/kind-e2e.sh    (KEEP=1 leaves the cluster up)
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
PATH=$root/.tools/bin:$PATH
cluster=llm-health-e2e-$$
crd=llminferenceservices.serving.kserve.io

# A file of its own, so that no command here can reach the user's current cluster.
KUBECONFIG=$(mktemp)
export KUBECONFIG

finish() {
  local status=$?
  set +e
  if ((status)) && [[ -s $KUBECONFIG ]]; then
    kubectl --namespace llm-health describe pods
    kubectl --namespace llm-health logs deployment/llm-health
  fi
  if [[ ${KEEP:-} == 1 ]]; then
    echo "Kept: export KUBECONFIG=$KUBECONFIG. To end it: kind delete cluster --name $cluster"
  else
    kind delete cluster --name "$cluster"
    rm -f "$KUBECONFIG"
  fi
}
trap finish EXIT

await_event() {
  local reason=$1 deadline=$((SECONDS + 180)) note
  while ((SECONDS < deadline)); do
    note=$(kubectl get events.events.k8s.io --namespace default \
      --field-selector "regarding.name=$crd,reason=$reason" --output 'jsonpath={.items[*].note}')
    if [[ $note ]]; then
      echo "$reason: $note"
      return
    fi
    sleep 2
  done
  echo "No $reason Event regarding $crd came in 3 minutes." >&2
  return 1
}

docker build --tag llm-health:e2e "$root"
kind create cluster --name "$cluster" --wait 3m
kind load docker-image llm-health:e2e --name "$cluster"

kubectl create namespace llm-health
kubectl label namespace llm-health pod-security.kubernetes.io/enforce=restricted
helm install llm-health "$root/charts/llm-health" --namespace llm-health --wait --timeout 3m \
  --set image.tag=e2e,image.pullPolicy=Never,config.stuck.after=10s
helm test llm-health --namespace llm-health

await_event CRDMissing

kubectl apply --filename - <<YAML
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: $crd}
spec:
  group: serving.kserve.io
  scope: Namespaced
  names: {kind: LLMInferenceService, plural: llminferenceservices}
  versions:
    - name: v1alpha2
      served: true
      storage: true
      schema:
        openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
YAML

await_event Recovered

helm uninstall llm-health --namespace llm-health --wait
echo "Passed."
