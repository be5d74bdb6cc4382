# Only events that need write access start this, so a fork's code does not reach the runner. See docs/ci.md.
name: gpu

on:
  push:
    # A merge queue pushes branches of its own, and does not wait for this workflow.
    branches-ignore: ["gh-readonly-queue/**"]
  workflow_dispatch:

permissions:
  contents: read

# The tests need the card to themselves. Without `queue`, each new run would cancel the one that waits.
concurrency:
  group: gpu
  queue: max

jobs:
  real-card:
    # Without a runner the job would wait for a day.
    if: vars.HAS_GPU_RUNNER == 'true'
    runs-on: [self-hosted, linux, gpu]
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-node@v6
        with:
          node-version: 22
      - run: npm run test:gpu
