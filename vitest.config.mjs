import { defineConfig } from 'vitest/config';

const CHAOS = 'test/leases/chaos.test.mjs';

export default defineConfig({
  test: {
    // Tests wait for events, not for fixed times; these limits only end one that hangs.
    testTimeout: 120_000,
    hookTimeout: 120_000,
    expect: { poll: { timeout: 60_000, interval: 20 } },
    // No test may write to the user's own history.
    env: { VRAMKIT_HISTORY: 'off' },
    maxWorkers: '100%',
    projects: [
      { extends: true, test: { name: 'main', include: ['test/**/*.test.mjs'], exclude: [CHAOS] } },
      // It takes every core, so it runs by itself.
      { extends: true, test: { name: 'chaos', include: [CHAOS], sequence: { groupOrder: 1 } } },
    ],
  },
});
