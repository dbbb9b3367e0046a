# A tag vX.Y.Z publishes $REGISTRY/llm-health:X.Y.Z and the chart oci://$REGISTRY/charts/llm-health.
# Before you tag, run hack/version.sh X.Y.Z and give the version its section in CHANGELOG.md.
# It needs the repository variables REGISTRY (HOST/PATH, in lower case) and REGISTRY_USER, and the secret
# REGISTRY_PASSWORD. Both are signed with this workflow's identity, so there is no key to keep.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  test:
    uses: ./.github/workflows/test.yaml

  publish:
    needs: test
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    permissions:
      contents: read
      id-token: write
    env:
      REGISTRY: ${{ vars.REGISTRY }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: docker/setup-qemu-action@v3
      - uses: docker/setup-buildx-action@v3
      - uses: azure/setup-helm@v4
      - uses: sigstore/cosign-installer@v3

      - name: Check the tag and the registry
        run: |
          : "${REGISTRY:?set the repository variable REGISTRY}"
          version=$(hack/version.sh)
          if [[ $GITHUB_REF_NAME != "v$version" ]]; then
            echo "::error::The tag is $GITHUB_REF_NAME, but the version is $version."
            exit 1
          fi
          echo "VERSION=$version" >>"$GITHUB_ENV"

      - name: Log in
        env:
          REGISTRY_USER: ${{ vars.REGISTRY_USER }}
          REGISTRY_PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
        run: |
          docker login "${REGISTRY%%/*}" --username "$REGISTRY_USER" --password-stdin <<<"$REGISTRY_PASSWORD"
          helm registry login "${REGISTRY%%/*}" --username "$REGISTRY_USER" --password-stdin <<<"$REGISTRY_PASSWORD"

      - name: Publish the image
        id: image
        uses: docker/build-push-action@v6
        with:
          context: .
          platforms: linux/amd64,linux/arm64
          push: true
          tags: ${{ env.REGISTRY }}/llm-health:${{ env.VERSION }}

      - name: Sign the image
        env:
          DIGEST: ${{ steps.image.outputs.digest }}
        run: cosign sign --yes "$REGISTRY/llm-health@$DIGEST"

      - name: Publish and sign the chart
        # Naming the shell turns on pipefail.
        shell: bash
        run: |
          yq --inplace '.image.repository = strenv(REGISTRY) + "/llm-health"' charts/llm-health/values.yaml
          helm package charts/llm-health
          helm push "llm-health-$VERSION.tgz" "oci://$REGISTRY/charts" 2>&1 | tee pushed.txt
          cosign sign --yes "$REGISTRY/charts/llm-health@$(awk '/^Digest:/ {print $2}' pushed.txt)"
