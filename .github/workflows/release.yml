# Packs the very prebuilds that were tested. Publishing is by hand: npm publish vramkit-VERSION.tgz
name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  build-and-test:
    uses: ./.github/workflows/test.yml

  pack:
    needs: build-and-test
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-node@v6
        with:
          node-version: 22
      - name: Check the tag against package.json
        run: test "$GITHUB_REF_NAME" = "v$(node -p 'require("./package.json").version')"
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
