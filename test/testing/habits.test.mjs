// What the simulator has from a real card, and its obeying a limit.
import { expect, test } from 'vitest';
import { limitedJob } from '../limit/support/job.mjs';
import { GiB, holder, inChild, MiB, machine } from '../probe/support/machines.mjs';

const cardOf = (gpus) => gpus.probe.snapshotSync().devices[0];

test("a process's context comes with its first allocation, and stays", () => {
  const gpus = machine([{ memory: '2G', context: '518M' }]);
  expect(() => gpus.allocate('1600M')).toThrow(/no room/);
  gpus.allocate('1G').free();
  gpus.allocate('100M');
  expect(cardOf(gpus).processes).toMatchObject([{ usedBytes: 618 * MiB }]);
});

test('memory can show before its process is listed', async () => {
  const [slow, quick] = [60_000, 60].map((listLagMs) => machine('8G', { listLagMs }));
  for (const gpus of [slow, quick]) gpus.allocate('1G');
  await expect.poll(() => cardOf(quick).processes).toMatchObject([{ pid: process.pid, usedBytes: GiB }]);
  expect(cardOf(slow)).toMatchObject({ memory: { usedBytes: GiB }, processes: [] });
});

test("with a real card's call times, a reading with three processes takes no less than it did there", async () => {
  const gpus = machine('8G', { realCallTimes: true });
  await Promise.all([1, 2, 3].map(() => holder(gpus.env, '1G')));
  const times = Array.from({ length: 200 }, () => {
    const start = performance.now();
    gpus.probe.snapshotSync({ timeoutMs: Infinity });
    return performance.now() - start;
  });
  expect(Math.min(...times)).toBeGreaterThan(0.189);
});

const TRY = `const { allocate } = require('vramkit/testing');
  const attempt = (size) => { try { return allocate(size), 'taken' } catch (error) { return error.code + ': ' + error.message } };`;

test.runIf(process.platform === 'linux')("a job's processes share its limit, contexts included", async () => {
  const gpus = machine([{ memory: '24G', context: '512M' }]);
  const job = limitedJob(4 * GiB, gpus.env, true);
  await holder(job.env, '2G');
  expect(await inChild(`${TRY} allocate('1G').free(); return ['1025M', '1G'].map(attempt)`, job.env)).toEqual([
    "OUT_OF_MEMORY: simulated GPU 0 has no room for 1 GiB within what this job's lease allows",
    'taken',
  ]);
  expect(job.count.read()).toMatchObject({
    cards: [{ usedBytes: 2.5 * GiB, peakBytes: 4 * GiB }],
    refused: { times: 1 },
  });
});

test.runIf(process.platform === 'linux')('a limit on a real card does not hold simulated memory', async () => {
  const job = limitedJob(GiB, machine('24G').env, false);
  expect(await inChild(`${TRY} return attempt('20G')`, job.env)).toBe('taken');
  expect(job.count.read().cards).toEqual([]);
});
