import { expect, test } from 'vitest';
import { inChild, MiB, machine } from '../probe/support/machines.mjs';

// 100,000 turns of `step`, after enough to warm up. The young generation is pinned, or its growth would be measured.
async function growthBytes(step) {
  const gpus = machine([{ memory: '24G' }, { memory: '80G', mig: ['40G', '10G'] }]);
  gpus.allocate('1G');
  const program = `const { snapshot, snapshotSync } = require('vramkit');
    require('node:v8').setFlagsFromString('--expose-gc');
    const collect = require('node:vm').runInNewContext('gc');
    const kept = [];
    async function after(turns) {
      for (let turn = 1; turn <= turns; turn++) {
        ${step};
        if (turn % 2000 === 0) await new Promise(setImmediate).then(() => collect());
      }
      return process.memoryUsage.rss();
    }
    const before = await after(20_000);
    return (await after(100_000)) - before;`;
  return inChild(program, { ...gpus.env, NODE_OPTIONS: '--max-semi-space-size=1' });
}

const FLAT = 4 * MiB;
const TIMEOUT = { timeout: 600_000 };

test.for(['snapshotSync()', 'await snapshot({ telemetry: true })'])(
  '100,000 × %s leave memory flat',
  TIMEOUT,
  async (step) => {
    expect(await growthBytes(step)).toBeLessThan(FLAT);
  },
);

test('a leak of 100 bytes a turn would show', TIMEOUT, async () => {
  expect(await growthBytes('kept.push(Buffer.allocUnsafe(100).fill(1).buffer)')).toBeGreaterThan(FLAT);
});
