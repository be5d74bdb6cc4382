self-hosted-runner:
  labels: [gpu]
paths:
  "**":
    ignore:
      # GitHub has this key, and actionlint 1.7 does not know it. test/package/workflows.test.mjs checks its value.
      - 'unexpected key "queue" for "concurrency" section'
