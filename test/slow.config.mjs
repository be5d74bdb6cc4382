import { fileURLToPath } from 'node:url';
import { defineConfig } from 'vitest/config';
import { CHAOS, COMMON, SLOW } from '../vitest.config.mjs';

const root = fileURLToPath(new URL('..', import.meta.url));
const project = (name, test) => ({ extends: true, test: { name, ...test } });

/** The fleet's tests on another BullMQ, which package.json installs under this name. */
function onBullmq(name) {
  const hook = fileURLToPath(new URL('bullmq/support/other-bullmq.cjs', import.meta.url));
  return project(name, {
    include: ['test/bullmq/{queue,worker,lock,secrets,placement,recovery,manual,version}.test.mjs'],
    alias: { bullmq: name },
    env: { VRAMKIT_TEST_BULLMQ: name, NODE_OPTIONS: `--require ${JSON.stringify(hook)}` },
    setupFiles: [hook],
  });
}

export default defineConfig({
  root,
  test: {
    ...COMMON,
    projects: [
      project('slow', { include: SLOW }),
      // The oldest of each major version that is accepted, and the newest 5.
      ...['bullmq-5.58', 'bullmq-5.81', 'bullmq-6.0'].map(onBullmq),
      // It takes every core, so it runs by itself.
      project('chaos', { include: [CHAOS], sequence: { groupOrder: 1 } }),
    ],
  },
});
