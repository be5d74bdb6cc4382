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

/** Left to `npm run test:slow`: other platforms and versions, the packed package, and what runs at length. */
export const SLOW = [
  'test/leases/simulation/undone.test.mjs',
  'test/{platforms,package}/**/*.test.mjs',
  'test/**/sanitizers.test.mjs',
  'test/leases/long-queue.test.mjs',
  'test/native/{memory,threads}.test.mjs',
  'test/gpu/rehearsal.test.mjs',
  'test/bullmq/{load,recovery}.test.mjs',
  'test/builds/**/real-*.test.mjs',
  'test/leak/live/{services,server,process}.test.mjs',
  'test/examples/pm2.test.mjs',
  'test/jobs/{minute,night,soak}.test.mjs',
  'test/limit/{crowd,soak}.test.mjs',
  'test/release/mixed-versions.test.mjs',
  'test/models/chaos.test.mjs',
  'test/serve/{real-*,soak}.test.mjs',
];

export default defineConfig({ test: { ...COMMON, include: ['test/**/*.test.mjs'], exclude: [...SLOW, CHAOS] } });
