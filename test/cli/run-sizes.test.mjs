import { copyFileSync, existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { hostWithHistory, jobArgs, run, sampled } from '../history/support/host.mjs';
import { GiB, MiB } from '../history/support/records.mjs';
import { ROOT, vramkit } from '../support/children.mjs';
import { scratch } from '../support/scratch.mjs';

const readJson = (path) => JSON.parse(readFileSync(path, 'utf8'));

describe('--vram auto', () => {
  test('waiting processes take the size from the first job, keep their order, and say why', async () => {
    const { leases, waiters, records } = await hostWithHistory();
    const first = run('--vram auto --key k', jobArgs('10G'));
    await first.says('allocated');
    const rest = [];
    for (const label of ['a', 'b', 'c']) {
      rest.push(run(`--vram auto --key k --label ${label}`, jobArgs('10G')));
      await rest.at(-1).says('in the queue');
    }
    await sampled();
    first.stdin.end();
    expect((await first.ended).stderr).toContain('no run of "k" has been measured to its end, so this one runs alone');
    await leases().toSatisfy((labels) => labels.sort().join() === 'a,b');
    await waiters().toEqual(['c']);
    for (const job of rest) job.stdin.end();
    for (const { ended } of rest) {
      expect(await ended).toMatchObject({
        status: 0,
        stderr: expect.stringMatching(/reserving 11 GiB: the largest peak in .* of "k" is 10 GiB, plus 1 GiB/),
      });
    }
    expect(records().map(({ vramBytes }) => vramBytes / GiB)).toEqual([0, 11, 11, 11]);
  });

  test('a peak that could not be measured teaches nothing, and says so', async () => {
    await hostWithHistory();
    for (let count = 0; count < 2; count++) {
      expect((await run('--vram auto', ['-v']).ended).stderr).toMatch(/runs alone.*teaches nothing/s);
    }
  });

  test('with the history off, it says that nothing is learnt', async () => {
    const { path } = await hostWithHistory();
    const { status, stderr } = await run('--vram auto --quiet', ['-v'], { env: { VRAMKIT_HISTORY: 'off' } }).ended;
    expect([status, stderr, existsSync(path)]).toEqual([0, expect.stringContaining('HISTORY is off'), false]);
  });
});

describe('--retries', () => {
  const outgrowing = async (flags, size) => {
    const job = run(flags, jobArgs(size));
    await job.says('outgrew');
    return job;
  };
  const sizes = (records) => records().map(({ vramBytes, outcome }) => `${vramBytes / MiB} ${outcome}`);

  test('a job that --enforce ended is tried again with twice what it held, and the report counts both', async () => {
    const { records } = await hostWithHistory();
    const report = join(scratch(), 'new', 'report.json');
    const job = run(`--vram 2G --enforce --retries 3 --quiet --report ${report}`, jobArgs('5G'));
    // The first try may be ended before it has said anything.
    await job.says('retry 1 of 3');
    job.stdin.end();
    expect(await job.ended).toMatchObject({ status: 0, stderr: expect.stringContaining('retry 1 of 3') });
    expect(sizes(records)).toEqual(['2048 out-of-reservation', '10240 succeeded']);
    expect(readJson(report)).toEqual({ ...records()[1], attempts: 2, status: 0 });
  });

  test('one that fails after outgrowing its size gets twice its peak; its next failure is its own', async () => {
    const { records } = await hostWithHistory();
    const job = await outgrowing('--vram 4G --retries 5', '4100M');
    job.stdin.write('1\n');
    await job.says(/allocated.*allocated/s);
    job.stdin.write('9\n');
    expect((await job.ended).status).toBe(9);
    expect(sizes(records)).toEqual(['4096 out-of-reservation', '8200 failed']);
  });

  test('the tries run out', async () => {
    const { pool, records } = await hostWithHistory();
    await pool.acquire({ vram: '4G', resident: true });
    const greedy = `require('vramkit').GpuPool.create().then((pool) => pool.status()).then(({ leases }) => {
      require('vramkit/testing').allocate(leases.find(({ resident }) => !resident).vramBytes + 2 ** 30); process.stdin.resume(); })`;
    expect((await run('--vram 4G --no-limit --enforce --retries 2', ['-e', greedy]).ended).status).toBe(125);
    expect(records().map(({ vramBytes }) => vramBytes / GiB)).toEqual([4, 10, 20]);
  });

  test('a retry is held to the card, and there is none where the card has no more', async () => {
    const { records, pool } = await hostWithHistory('8G');
    const job = run('--vram 6G --enforce --retries 1', jobArgs('7G'));
    await job.says('reserving 8 GiB, all that the card can give');
    job.stdin.end();
    expect([(await job.ended).status, records().length]).toEqual([0, 2]);

    const env = { VRAMKIT_LEASE: (await pool.acquire({ vram: '2G' })).id };
    const { status, stderr } = await run('--vram 2G --enforce --retries 1', jobArgs('3G'), { env }).ended;
    expect([status, stderr, records().length]).toEqual([
      125,
      expect.stringContaining('it can never be granted more, so it is not retried'),
      3,
    ]);
  });

  test.for([
    ['the largest card', { cards: '8G,24G,16G' }, 24],
    ['the smaller of the two largest cards', { cards: '8G,24G,16G', flags: ' --gpus 2' }, 16],
    [
      'no MIG slice, if it needs two cards',
      { cards: [{ memory: '24G' }, { memory: '16G' }, { memory: '80G', mig: ['40G'] }], flags: ' --gpus 2' },
      16,
    ],
    ['the largest card that it may use', { cards: '8G,24G', flags: ' --devices 0' }, 8],
    ['a card less the margin', { flags: ' --margin 1G' }, 23],
    ['what an outsider leaves', { outsider: '3G' }, 21],
    ['what a resident leaves', { held: { resident: true, vram: '6G' } }, 18],
    ['a smaller card, if a resident leaves less', { cards: '24G,16G', held: { resident: true, vram: '12G' } }, 16],
    ['a smaller card, if a resident has the larger to itself', { cards: '24G,16G', held: { resident: true } }, 16],
    ['what is left by a cached model that outranks it', { held: { vram: '6G', priority: 1, onEvict() {} } }, 18],
    ['the outer lease', { outer: '10G' }, 10],
  ])('the last try gets %s', async ([, { cards, flags = '', outsider, held, outer }, expectedGiB]) => {
    const { gpus, pool, records } = await hostWithHistory(cards);
    if (outsider) gpus.allocate(outsider);
    if (held) await pool.acquire({ ...held, devices: [0] });
    const env = outer ? { VRAMKIT_LEASE: (await pool.acquire({ vram: outer })).id } : {};
    const job = run(`--vram 1G --enforce --retries 1${flags}`, jobArgs('2G'), { env });
    const giver = outer ? 'the outer lease' : 'the card';
    await job.says(`reserving ${expectedGiB} GiB, all that ${giver} can give, since no retry is left`);
    job.stdin.end();
    expect([(await job.ended).status, records()[1].vramBytes]).toEqual([0, expectedGiB * GiB]);
  });

  test('the last try waits for a lease that will end, and does not settle for what is free', async () => {
    const { pool, records } = await hostWithHistory();
    const neighbour = await pool.acquire({ vram: '4G' });
    const job = run('--vram 1G --enforce --retries 1', jobArgs('2G'));
    await job.says('in the queue');
    await neighbour.release();
    job.stdin.end();
    expect([(await job.ended).status, records()[1].vramBytes]).toEqual([0, 24 * GiB]);
  });

  test.runIf(process.platform === 'linux')('a job that asked for more than a card has is not retried', async () => {
    const { records } = await hostWithHistory();
    const { status, stderr } = await run('--vram 2G --limit --retries 2', jobArgs('30G')).ended;
    expect([status, records().length]).toEqual([1, 1]);
    expect(stderr).toContain('it can never be granted the 30 GiB that it asked for');
  });

  test.for([
    ['succeeds', (job) => job.stdin.end(), 0, 'succeeded'],
    ['is cancelled', (job) => job.kill('SIGTERM'), 143, 'interrupted'],
    ['is killed from outside', (job) => job.stdin.write('137\n'), 137, 'interrupted'],
  ])('a job that outgrows its size and %s is not retried', async ([, end, status, outcome]) => {
    const { records } = await hostWithHistory();
    const job = await outgrowing('--vram 1G --retries 1', '2G');
    end(job);
    expect([(await job.ended).status, sizes(records)]).toEqual([status, [`1024 ${outcome}`]]);
  });

  test('a signal while it waits for a retry ends the run', async () => {
    const { pool, records, waiters } = await hostWithHistory();
    await pool.acquire({ vram: '20G' });
    const job = run('--vram 2G --enforce --retries 1', jobArgs('5G'));
    await job.says('in the queue');
    job.kill('SIGINT');
    expect([(await job.ended).status, records().length]).toEqual([130, 1]);
    await waiters().toEqual([]);
  });
});

test('--report tells of a job that never started, in the place of an older report', async () => {
  const { pool, records } = await hostWithHistory();
  await pool.acquire({});
  const report = join(scratch(), 'report.json');
  copyFileSync(join(ROOT, 'test/release/stored/outputs/report.json'), report);
  expect((await run(`--vram 1G --wait 0 --report ${report}`, ['-v']).ended).status).toBe(124);
  expect(readJson(report)).toMatchObject({ status: 124, outcome: 'not-started', attempts: 0, peakBytes: null });
  expect(records()).toEqual([]);
});

test('a run that is killed does not leave an older report to pass for its own', async () => {
  const { pool } = await hostWithHistory();
  await pool.acquire({});
  const report = join(scratch(), 'report.json');
  copyFileSync(join(ROOT, 'test/release/stored/outputs/report.json'), report);
  const job = run(`--vram 1G --report ${report}`, ['-v']);
  await job.says('in the queue');
  job.kill('SIGKILL');
  await job.ended;
  expect(readFileSync(report, 'utf8')).toBe('');
});

test.for([
  ['--retries 1', '--retries needs a size'],
  ['--vram 1G --retries -1', '--retries: expected a whole number'],
  ['--vram automatic', '--vram: expected a size'],
  [`--key ${'k'.repeat(201)}`, '--key: expected text of 1 to 200'],
  ['--report lib', '--report: cannot write lib'],
])('%s is refused before the job starts', async ([flags, words]) => {
  await hostWithHistory();
  expect(await run(flags, ['-v']).ended).toMatchObject({
    status: 125,
    stdout: '',
    stderr: expect.stringContaining(words),
  });
});

test('status --all lists every waiter', async () => {
  const { pool, waiters } = await hostWithHistory();
  await pool.acquire({});
  for (let index = 0; index < 25; index++) pool.acquire({ label: `job-${index}` }).catch(() => {});
  await waiters().toHaveLength(25);
  const listed = async (...flags) => (await vramkit(['status', ...flags]).ended).stdout.match(/job-\d+|--all/g);
  expect((await listed()).slice(19)).toEqual(['job-19', '--all']);
  expect((await listed('--all')).at(-1)).toBe('job-24');
});
