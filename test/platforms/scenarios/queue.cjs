// Ten jobs queue for one card. Two fit at a time, and a third beside them would run out of memory.
const assert = require('node:assert/strict');
const { GpuPool } = require('vramkit');
const { scenario, until, vramkit } = require('./stage.cjs');

const JOBS = 10;
const JOB = "require('vramkit/testing').allocate('9G'); console.log('finished')";

scenario(async () => {
  const pool = await GpuPool.create({ scope: 'host' });
  const wholeCard = await pool.acquire({});
  const jobs = Array.from({ length: JOBS }, () => vramkit(['run', '--vram', '9G', '--', process.execPath, '-e', JOB]));
  await until(async () => (await pool.status()).waiting.length === JOBS);
  await wholeCard.release();

  for (const job of jobs) {
    assert.equal(await job.ended, 0);
    assert.match(job.output, /^finished$/m);
    assert.doesNotMatch(job.output, /warning/i);
  }
  const { leases, waiting } = await pool.status();
  assert.deepEqual([leases, waiting], [[], []]);
});
