# Packs the very prebuilds that were tested. Once package.json names a `repository`, it also publishes them with provenance.
name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  build-and-test:
    uses: ./.github/workflows/test.yml
    with:
      nightly: true

  pack:
    needs: build-and-test
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    outputs:
      has-repository: ${{ steps.manifest.outputs.has-repository }}
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-node@v6
        with:
          node-version: 22
      - name: Check the tag against package.json
        run: test "$GITHUB_REF_NAME" = "v$(node -p 'require("./package.json").version')"
      - id: manifest
        run: echo "has-repository=$(node -p '"repository" in require("./package.json")')" >> "$GITHUB_OUTPUT"
      - run: npm ci --ignore-scripts
      - uses: actions/download-artifact@v8
        with:
          name: prebuilds
          path: prebuilds
      - run: npm run pack:release
      - uses: actions/upload-artifact@v7
        with:
          name: tarball
          path: vramkit-*.tgz
          if-no-files-found: error

  # Only this job may prove the workflow's identity to npm, and it runs none of the project's dependencies.
  publish:
    needs: pack
    # npm refuses provenance unless `repository` is the repository that this runs in.
    if: needs.pack.outputs.has-repository == 'true'
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      id-token: write
    steps:
      - uses: actions/setup-node@v6
        with:
          # Publishing without a token needs npm 11.5.1, which earlier versions of Node do not come with.
          node-version: 24
      - uses: actions/download-artifact@v8
        with:
          name: tarball
      - run: npm publish ./vramkit-*.tgz --provenance --access public
