name: test

on:
  push:
    branches: [main]
  pull_request:
  merge_group:
  workflow_call:
    inputs:
      nightly:
        description: Also run the long soaks and the older versions.
        type: boolean

permissions:
  contents: read

jobs:
  linux:
    runs-on: ubuntu-24.04
    timeout-minutes: ${{ inputs.nightly && 120 || 60 }}
    container:
      image: node:20-bookworm
      # The ledger's tests make namespaces and mounts of their own.
      options: --privileged --init
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
          # test/release builds the released versions from the history.
          fetch-depth: 0
      - uses: mamba-org/setup-micromamba@v3
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
          init-shell: none
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: bash .ci/run ${{ inputs.nightly && 'test:nightly' || '' }}
      - uses: actions/upload-artifact@v7
        with:
          name: prebuilds
          path: prebuilds
          if-no-files-found: error

  windows:
    needs: linux
    runs-on: windows-2022
    timeout-minutes: 20
    strategy:
      fail-fast: false
      matrix:
        # Their versions of libuv delete and watch files by different rules.
        node: [20, 22, 24]
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-node@v6
        with:
          node-version: ${{ matrix.node }}
      - run: npm ci --ignore-scripts
      - name: Test the addon as MSVC builds it
        run: npm test -- test/cli/doctor test/capacity test/options test/text && npm run test:slow -- test/platforms/windows
        shell: bash
      - uses: actions/download-artifact@v8
        with:
          name: prebuilds
          path: prebuilds
      - name: Test the prebuild
        run: npx vitest run --config test/slow.config.mjs test/platforms/windows
        env:
          PREBUILDS_ONLY: "1"

  # The one check to require. It needs no secret and no GPU, so a fork's pull request can pass it.
  passed:
    needs: [linux, windows]
    # GitHub counts a skipped job as a pass, so this one must run even after a failure.
    if: always()
    runs-on: ubuntu-24.04
    timeout-minutes: 5
    steps:
      - run: test "$RESULTS" = "success success"
        env:
          RESULTS: ${{ needs.linux.result }} ${{ needs.windows.result }}
