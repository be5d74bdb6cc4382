// Learnt sizes and retries for jobs that are held to a limit.
import { describe, expect, test } from 'vitest';
import { hostWithHistory, run } from './support/host.mjs';
import { GiB, MiB } from './support/records.mjs';

/** Holds these sizes for an instant, too short for any sample. It dies if one is refused. */
const taking = (...sizes) => [
  '-e',
  `for (const block of ${JSON.stringify(sizes)}.map((size) => require('vramkit/testing').allocate(size))) block.free()`,
];

/** Takes all that it is given, as JAX and llama.cpp do, and succeeds. */
const FILLING = ['-e', `try { for (;;) require('vramkit/testing').allocate('32M') } catch {}`];

describe.runIf(process.platform === 'linux')('with --limit', () => {
  test('a first run is counted exactly and not capped, and the next is held to what was learnt', async () => {
    const { records } = await hostWithHistory();
    for (const size of ['20G', '23G']) await run('--vram auto --limit --key k', taking(size)).ended;
    expect(records()).toMatchObject([
      { vramBytes: 0, limited: false, peakBytes: 20 * GiB, peakSource: 'exact', outcome: 'succeeded' },
      { vramBytes: 22 * GiB, limited: true, wantedBytes: 23 * GiB, outcome: 'out-of-reservation' },
    ]);
  });

  test('a job that fills its limit does not creep up, and is not retried', async () => {
    const { records } = await hostWithHistory();
    await run('--vram 4G --limit --key k', FILLING).ended;
    for (let count = 0; count < 3; count++) {
      const { stderr } = await run('--vram auto --limit --key k --retries 1', FILLING).ended;
      expect(stderr).toContain('reserving 4 GiB: "k" has kept within a limit of 4 GiB');
    }
    expect(records().map(({ vramBytes }) => vramBytes / GiB)).toEqual([4, 4, 4, 4]);
  });

  test('a refused job is retried with what it asked for, and the next run starts from there', async () => {
    const { records } = await hostWithHistory();
    const job = taking('1G', '4G', '1G');
    expect((await run('--vram 2G --limit --retries 2', job).ended).status).toBe(0);
    expect((await run('--vram auto --limit', job).ended).status).toBe(0);
    expect(records().map(({ vramBytes, attempts }) => [vramBytes / MiB, attempts])).toEqual([
      [2048, 1],
      [5632, 2],
      [24 * 1024, 3],
      [6759, 1],
    ]);
  });

  test('a job that grows in small steps gets twice what it held, then the card, and teaches only its peak', async () => {
    const { records, remember } = await hostWithHistory();
    remember({ key: 'k', peakBytes: 3 * GiB });
    const start = () => run('--vram auto --key k --limit --retries 2', taking(...Array(10).fill('1G'))).ended;
    const { status, stderr } = await start();
    expect([status, ...stderr.match(/reserving.*/g).slice(1)]).toEqual([
      0,
      'reserving 6 GiB: the try before ran out of its reservation, needing at least 4 GiB',
      'reserving 24 GiB, all that the card can give, since no retry is left: the try before ran out of its reservation, needing at least 7 GiB',
    ]);
    await start();
    expect(records().at(-1)).toMatchObject({ vramBytes: 11 * GiB, attempts: 1, outcome: 'succeeded' });
  });

  test('a failure with no refusal is not retried', async () => {
    const { records } = await hostWithHistory();
    const job = ['-e', `require('vramkit/testing').allocate('1G'); process.exit(1)`];
    expect((await run('--vram 2G --limit --retries 2', job).ended).status).toBe(1);
    expect(records()).toMatchObject([{ outcome: 'failed', peakBytes: GiB }]);
  });
});
