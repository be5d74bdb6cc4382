// Processes share a card through the ledger, and a kill frees a lease.
const assert = require('node:assert/strict');
const { GpuPool } = require('vramkit');
const { GiB, node, scenario, until } = require('./stage.cjs');

const holder = (label, vram) =>
  node([
    '-e',
    `require('vramkit').GpuPool.create({ scope: 'host' }).then(async (pool) => {
      const lease = await pool.acquire({ vram: '${vram}', label: '${label}' });
      console.log('granted');
      process.stdin.resume().on('end', () => lease.release());
    })`,
  ]);

scenario(async () => {
  const pool = await GpuPool.create({ scope: 'host' });
  const held = async () => (await pool.status()).leases.map(({ label, vramBytes }) => [label, vramBytes / GiB]).sort();

  const [large, small] = [holder('large', '16G'), holder('small', '5G')];
  await until(() => /granted/.test(large.output) && /granted/.test(small.output));
  const next = holder('next', '12G');
  await until(async () => (await pool.status()).waiting.some(({ label }) => label === 'next'));
  assert.deepEqual(await held(), [
    ['large', 16],
    ['small', 5],
  ]);
  assert.equal(next.output, '');

  large.kill('SIGKILL');
  await until(() => /granted/.test(next.output));
  assert.deepEqual(await held(), [
    ['next', 12],
    ['small', 5],
  ]);

  for (const child of [small, next]) child.stdin.end();
  assert.deepEqual([await small.ended, await next.ended], [0, 0]);
  assert.deepEqual(await held(), []);
  assert.deepEqual([small.output, next.output], ['granted\n', 'granted\n']);
});
