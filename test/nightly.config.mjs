import { fileURLToPath } from 'node:url';
import { FULLER_AT_NIGHT, NIGHTLY } from '../vitest.config.mjs';
import { chaos, project, suiteOf } from './slow.config.mjs';

// test/support/nightly.mjs reads this in each test's process.
process.env.VRAMKIT_TEST_NIGHTLY = '1';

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

export default suiteOf([
  project('nightly', { include: [...NIGHTLY, ...FULLER_AT_NIGHT] }),
  // The oldest of each major version that is accepted, and the newest 5.
  ...['bullmq-5.58', 'bullmq-5.81', 'bullmq-6.0'].map(onBullmq),
  chaos,
]);
