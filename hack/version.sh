#!/usr/bin/env bash
# Prints the version. Given a new one, writes it to the package and to each file that cannot read it from there.
# Usage: hack/version.sh [X.Y.Z]
set -euo pipefail

cd "$(dirname "$0")/.."
package=operator/llm_health/__init__.py

if (($# == 0)); then
  exec sed -n 's/^__version__ = "\(.*\)"$/\1/p' "$package"
fi
if [[ ! $1 =~ ^[0-9]+\.[0-9]+\.[0-9]+$ ]]; then
  echo "usage: hack/version.sh [X.Y.Z]" >&2
  exit 2
fi

sed -i "s/^__version__ = .*/__version__ = \"$1\"/" "$package"
sed -i -e "s/^version: .*/version: $1/" -e "s/^appVersion: .*/appVersion: \"$1\"/" charts/llm-health/Chart.yaml
sed -i "s|\(image: .*/llm-health:\).*|\1$1|" deploy/argocd/post-sync.yaml
hack/render-deploy.sh
