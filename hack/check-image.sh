#!/usr/bin/env bash
# Builds the Dockerfile with buildah, which needs no daemon, and runs the result as an arbitrary UID.
# Usage: hack/check-image.sh BASE [FLAG...]
# BASE is an image with Python 3.11 or later and its venv module; the flags go to `buildah build`.
# Inside a container, set BUILDAH_ISOLATION=chroot and STORAGE_DRIVER=vfs.
set -euo pipefail

base=${1:?usage: hack/check-image.sh BASE [FLAG...]}
shift
root=$(cd "$(dirname "$0")/.." && pwd)
image=localhost/llm-health:check

buildah build --build-arg "BASE=$base" --tag "$image" "$@" "$root"

container=$(buildah from --pull-never "$image")
trap 'buildah rm "$container" >/dev/null' EXIT

# As on OpenShift: a UID that has no passwd entry, in the root group.
# buildah adds variables such as HOME, which would hide that the image lacks them.
read -ra variables < <(buildah inspect --type image --format '{{range .OCIv1.Config.Env}}{{.}} {{end}}' "$image"; echo)
run() { buildah run --user 1000680000:0 "$container" -- env -i "${variables[@]}" "$@"; }
run llm-health --version
# --version loads next to nothing, so it would pass with a broken dependency.
run python3 -c 'import llm_health.app.operator, llm_health.cli.session'
echo "$image works as UID $(run id -u)"
