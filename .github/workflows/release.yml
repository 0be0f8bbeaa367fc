# A tag such as v0.1.0 publishes the image and the chart to the repository owner's GitHub registry, and the archives
# as a release.
name: Release

on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+*"]

permissions:
  contents: read

jobs:
  names:
    runs-on: ubuntu-24.04
    outputs:
      version: ${{ steps.names.outputs.version }}
      image: ${{ steps.names.outputs.image }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - id: names
        name: Check that the tag is the version of the crates and the chart
        run: |
          version=${GITHUB_REF_NAME#v}
          grep -xF "version = \"$version\"" Cargo.toml
          grep -xF "version: $version" charts/codeindex/Chart.yaml
          grep -xF "appVersion: $version" charts/codeindex/Chart.yaml
          printf 'version=%s\nimage=ghcr.io/%s\n' "$version" "${GITHUB_REPOSITORY,,}" >>"$GITHUB_OUTPUT"

  test:
    uses: ./.github/workflows/ci.yml

  # Each architecture is built on its own kind of machine, since the image is assembled from the builder's programs.
  image:
    needs: [names, test]
    strategy:
      matrix: &machines
        include:
          - {arch: amd64, runner: ubuntu-24.04}
          - {arch: arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    permissions:
      contents: read
      packages: write
    env:
      TAG: ${{ needs.names.outputs.image }}:${{ needs.names.outputs.version }}-${{ matrix.arch }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: docker build --tag "$TAG" --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" .
      - run: docker run --rm --read-only "$TAG" setup
      - name: Push
        env:
          TOKEN: ${{ github.token }}
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          docker push "$TAG"

  archive:
    needs: [names, test]
    strategy:
      matrix: *machines
    runs-on: ${{ matrix.runner }}
    # The archive runs wherever glibc is at least as new as the builder's.
    container:
      image: rust:1.100-bookworm
    env:
      IMAGE: ${{ needs.names.outputs.image }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
          micromamba-binary-path: /usr/local/bin/micromamba
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - name: Point the chart at the published image and runbook
        run: |
          sed -i -e "s|^  repository: codeindex$|  repository: $IMAGE|" \
            -e "s|runbookUrl: docs/|runbookUrl: $GITHUB_SERVER_URL/$GITHUB_REPOSITORY/blob/$GITHUB_REF_NAME/docs/|" \
            charts/codeindex/values.yaml
          grep -F "repository: $IMAGE" charts/codeindex/values.yaml
      - run: make test-dist
      - uses: actions/upload-artifact@v4
        with:
          name: dist-${{ matrix.arch }}
          path: target/dist/
          if-no-files-found: error

  publish:
    needs: [names, image, archive]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    env:
      GH_TOKEN: ${{ github.token }}
      IMAGE: ${{ needs.names.outputs.image }}
      VERSION: ${{ needs.names.outputs.version }}
    steps:
      - uses: actions/download-artifact@v4
      - name: Join the images under one tag
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          docker buildx imagetools create --tag "$IMAGE:$VERSION" "$IMAGE:$VERSION"-{amd64,arm64}
      - name: Push the chart
        run: |
          helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          helm push "dist-amd64/codeindex-$VERSION.tgz" "oci://${IMAGE%/*}/charts"
      - name: Make the release
        run: >-
          gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --verify-tag --generate-notes
          dist-*/*.tar.gz* dist-amd64/*.tgz
