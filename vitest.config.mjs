import { availableParallelism } from 'node:os';
import { defineConfig } from 'vitest/config';

// With this set, every Node process first reads a bundle of certificates, which trebles its start. No test needs them.
delete process.env.NODE_EXTRA_CA_CERTS;

export const COMMON = {
  // Tests wait for events, not for fixed times; these limits only end one that hangs.
  testTimeout: 120_000,
  hookTimeout: 120_000,
  expect: { poll: { timeout: 60_000, interval: 20 } },
  // No test may write to the user's own history or jobs.
  env: { VRAMKIT_HISTORY: 'off', VRAMKIT_JOBS: 'off' },
  // Many tests spend their time waiting for a child process or a timer.
  maxWorkers: availableParallelism() + 2,
};

export const CHAOS = 'test/leases/chaos.test.mjs';

/** Left to `npm run test:slow`: other platforms, the packed package, real servers, and files that take long. */
export const SLOW = [
  'test/{platforms,package}/**/*.test.mjs',
  'test/**/sanitizers.test.mjs',
  'test/leases/{containers,evidence,ledger-windows,long-queue,progress,races,simulation}.test.mjs',
  'test/native/threads.test.mjs',
  'test/gpu/rehearsal.test.mjs',
  'test/bullmq/recovery.test.mjs',
  'test/builds/**/real-*.test.mjs',
  'test/leak/live/{services,server,process}.test.mjs',
  'test/examples/pm2.test.mjs',
  'test/jobs/{control,minute,night,whole-job}.test.mjs',
  'test/limit/{crowd,doctor,ordinary-programs}.test.mjs',
  'test/release/mixed-versions.test.mjs',
  'test/models/chaos.test.mjs',
  'test/serve/real-servers.test.mjs',
  'test/cli/run-sizes.test.mjs',
  'test/history/limit.test.mjs',
  'test/leak/slope-gate.test.mjs',
];

/** Left to `npm run test:nightly`: the long soaks. test/nightly.config.mjs adds the older versions of BullMQ. */
export const NIGHTLY = [
  'test/serve/soak.test.mjs',
  'test/{jobs,limit}/soak.test.mjs',
  'test/bullmq/load.test.mjs',
  'test/leases/simulation/undone.test.mjs',
  'test/native/memory.test.mjs',
];

/** Slow files that `test:nightly` runs again, for longer or on other versions. It does the same with CHAOS. */
export const FULLER_AT_NIGHT = [
  'test/models/chaos.test.mjs',
  'test/platforms/node-versions.test.mjs',
  'test/release/mixed-versions.test.mjs',
];

export default defineConfig({
  test: { ...COMMON, include: ['test/**/*.test.mjs'], exclude: [...SLOW, ...NIGHTLY, CHAOS] },
});
