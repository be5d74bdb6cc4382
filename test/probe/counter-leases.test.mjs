// What leases do with sizes from Windows' counters, and how those are matched to cards.
import { expect, test } from 'vitest';
import { addCounters } from '../../dist/probe/nvml/counters.js';
import { admits, card, fakeProbe, GiB, poolOf } from '../leases/support/cards.mjs';

const IDLE = ['-e', 'process.stdin.resume()'];

/** A job of `vram` on a 24 GiB card. The card then has `usedGiB` in use, and the counter gives the job `countedGiB`. */
async function countedJob(request, usedGiB, countedGiB) {
  const probe = fakeProbe(24);
  // An unmeasured job is held back in full while it settles, so only a counter can give its memory credit.
  const pool = await poolOf({ probe, settleMs: 3_600_000 });
  const child = await pool.spawn(request, process.execPath, IDLE, { stdio: 'pipe' });
  probe.devices[0] = card(0, 24, {
    usedGiB,
    counterTotalBytes: countedGiB * GiB,
    processes: [
      { pid: child.pid, name: null, usedBytes: Math.min(usedGiB, countedGiB) * GiB, source: 'windows-counter' },
    ],
  });
  return { pool, probe, child };
}

test.for([
  ['are borne out', 10, 10, true],
  ['overstate', 9, 10, false],
  ['leave much of the card unexplained', 10, 9, false],
])('admission, where the counters %s', async ([, usedGiB, countedGiB, isAdmitted]) => {
  const { pool, child } = await countedJob({ vram: '10G' }, usedGiB, countedGiB);
  expect(await admits(pool, { vram: '12G' })).toBe(isAdmitted);
  child.stdin.end();
});

test('a counter never makes a job outgrown or enforced, even when it is borne out', async () => {
  const { pool, child } = await countedJob({ vram: '2G', enforce: true }, 10, 10);
  await expect.poll(() => pool.warnings.map(({ code }) => code)).toEqual(['CANNOT_ENFORCE']);
  expect(await child.lease.usage()).toMatchObject({ usedBytes: 10 * GiB, source: 'estimate' });
  child.stdin.end();
  expect(await child.lease.ended).toMatchObject({ outgrown: false, enforced: false });
});

test('cards whose PCI addresses differ only in the domain get no counters', () => {
  const cards = ['00000001:00:00.0', '00000002:00:00.0', '00000000:C1:00.0'].map((pciBusId, index) =>
    card(index, 24, { usedGiB: 4, pciBusId, processes: [{ pid: 7, name: null, usedBytes: null }] }),
  );
  addCounters(cards, {
    adapters: [
      { id: '0,1', address: '0,0,0' },
      { id: '0,2', address: '193,0,0' },
    ],
    instances: ['0,1', '0,2'].map((adapterId) => ({ pid: 7, adapterId, bytes: GiB })),
  });
  expect(cards.map(({ processes }) => processes[0].usedBytes)).toEqual([null, null, GiB]);
});
