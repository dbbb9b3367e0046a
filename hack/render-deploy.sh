#!/usr/bin/env bash
# Renders the chart for `kubectl apply`, and beside it prometheus/rules.yaml for a plain Prometheus.
# Usage: hack/render-deploy.sh [FILE [HELM_FLAG...]]    (default: deploy/llm-health.yaml)
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
PATH=$root/.tools/bin:$PATH
manifest=${1:-$root/deploy/llm-health.yaml}
render=(helm template llm-health "$root/charts/llm-health" --namespace llm-health --no-hooks "${@:2}")
# A key must never be committed.
render+=(--set existingMetricsKey=true)

# Helm's own labels are dropped because Helm will not manage these objects.
objects=$(
  "${render[@]}" |
    grep -Ev '^ *(app\.kubernetes\.io/managed-by:|helm\.sh/chart:|# Source:|$)'
)

rules=$(
  "${render[@]}" --set prometheusRule.enabled=true --show-only templates/prometheusrule.yaml |
    sed -e '1,/^spec:/d' -e 's/^  //'
)

# In a folder of its own, which `kubectl apply --filename deploy` passes over.
mkdir -p "$(dirname "$manifest")/prometheus"
cat >"$(dirname "$manifest")/prometheus/rules.yaml" <<YAML
# Generated from charts/llm-health by hack/render-deploy.sh; edit the chart, not this file.
# This is for Prometheus's rule_files, not for kubectl. Scrape every pod with job="llm-health" and the metrics key.
$rules
YAML

cat >"$manifest" <<YAML
# Generated from charts/llm-health by hack/render-deploy.sh; edit the chart, not this file.
# No image is published: build the Dockerfile, push it, and put its name in the Deployment's image.
# /metrics stays closed until you create the Secret llm-health-metrics: see docs/install.md.
apiVersion: v1
kind: Namespace
metadata:
  name: llm-health
  labels:
    pod-security.kubernetes.io/enforce: restricted
$objects
YAML
