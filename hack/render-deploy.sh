#!/usr/bin/env bash
# Renders the chart with its defaults for `kubectl apply`.
# Usage: hack/render-deploy.sh [FILE]    (default: deploy/llm-health.yaml)
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
PATH=$root/.tools/bin:$PATH

# Helm's own labels are dropped because Helm will not manage these objects.
objects=$(
  helm template llm-health "$root/charts/llm-health" --namespace llm-health --no-hooks |
    grep -Ev '^ *(app\.kubernetes\.io/managed-by:|helm\.sh/chart:|# Source:|$)'
)

cat >"${1:-$root/deploy/llm-health.yaml}" <<YAML
# Generated from charts/llm-health by hack/render-deploy.sh; edit the chart, not this file.
# No image is published: build the Dockerfile, push it, and put its name in the Deployment's image.
apiVersion: v1
kind: Namespace
metadata:
  name: llm-health
  labels:
    pod-security.kubernetes.io/enforce: restricted
$objects
YAML
