// The files in logs/, through the command line.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { vramkit } from '../support/children.mjs';
import { scratch } from '../support/scratch.mjs';
import { kept, log, saved } from './support/logs.mjs';
import { leak, statuses } from './support/rig.mjs';

const MiB = 1024 ** 2;
const from = (name, ...flags) => leak(['--from', kept(name), ...flags]).ended;
const COLUMNS = 'timestamp,utilization.gpu,utilization.memory,memory.used,memory.total,temperature.gpu,power.draw';

test.each([
  ['table-loop.txt', { 'GPU 0 (Card)': 180 }],
  ['dmon.txt', { 'GPU 0': 180 }],
  ['compute-apps.csv', { 'process 4242': 180 }],
  ['own-header-mb.csv', { 'GPU 0': 180 }],
  ['error-line.csv', { 'GPU 0': 180 }],
  ['index-gpu-1s.csv', { 'GPU 0': 180, 'GPU 1': 0 }],
  ['gpu-id-subset.csv', { 'GPU 2': 0, 'GPU 5': 180 }],
  ['pytorch-leaky.jsonl', { 'process 1138 on GPU 0 (NVIDIA H200)': 200 }],
])('%s fails: %o', async (name, slopes) => {
  const { status, report } = await from(name);
  expect([status, statuses(report).slope]).toEqual([1, 'fail']);
  expect(Object.fromEntries(report.cards.map((card) => [card.label, Math.round(card.slopeMiBPerMin)]))).toEqual(slopes);
});

test.each([
  ['noheader.csv', '--columns', COLUMNS],
  ['gib-unlabelled.csv', '--unit', 'GiB'],
])('%s is refused, and fails at 180 with the %s that is offered', async (name, flag, value) => {
  expect(await from(name)).toMatchObject({ status: 2, stderr: expect.stringContaining(flag) });
  const { status, report } = await from(name, flag, value);
  expect([status, Math.round(report.slopeMiBPerMin)]).toEqual([1, 180]);
});

test.each([
  ['pytorch-sound.jsonl', 282],
  ['pytorch-varied.jsonl', 1642],
])('%s passes, with a cache of %d MiB', async (name, cacheMiB) => {
  const cards = [{ baselineBytes: 784 * MiB, cacheBytes: cacheMiB * MiB }];
  expect(await from(name)).toMatchObject({ status: 0, report: { cards } });
  expect(statuses((await from(name, '--max-recovery', '20')).report).recovery).toBe('fail');
});

test.each([
  ['a limit of its own', '"maxRecoveryPercent":20', '"maxRecoveryPercent":25'],
  ['the preset', '18101/x', '18101/v2/transcribe'],
])('a recording of version 1 with %s asks for the return to the first reading', async (_, before, after) => {
  const file = saved(readFileSync(kept('pytorch-sound.jsonl'), 'utf8').replace(before, after));
  const { report } = await leak(['--from', file]).ended;
  expect(report.gates[3]).toMatchObject({ name: 'recovery', status: 'fail', value: expect.closeTo(27.5, 1) });
});

test.each(['cycles-1min.csv', 'cycles-5min.csv', 'late-start.csv'])('%s passes', async (name) => {
  expect((await from(name)).status).toBe(0);
});

test('clock-falls-back.csv is two hours, and passes', async () => {
  expect(await from('clock-falls-back.csv')).toMatchObject({ status: 0, report: { durationMs: 7_190_000 } });
});

test('used-free-only.csv fails at a peak of 99%', async () => {
  const { report } = await from('used-free-only.csv');
  expect(report.gates[0]).toMatchObject({ name: 'peak', status: 'fail', value: expect.closeTo(99.2, 1) });
});

test('all-na.csv is inconclusive for want of figures, not of time', async () => {
  const { status, report } = await from('all-na.csv');
  expect([status, report.doubts]).toEqual([3, [expect.stringContaining('no memory figures')]]);
  expect(JSON.stringify(report)).not.toContain('longer');
});

test('gap.csv is inconclusive, and both charts show the gap', async () => {
  const html = join(scratch(), 'leak.html');
  const { status, stdout } = await vramkit(['leak', '--from', kept('gap.csv'), '--html', html]).ended;
  expect(status).toBe(3);
  expect(stdout).toMatch(/3\.91 GiB ┤█+ {25,}▁+\n/);
  expect(readFileSync(html, 'utf8').match(/<polyline class="memory"/g)).toHaveLength(2);
});

test('a slow pace is no gap', async () => {
  const { stdout } = await vramkit(['leak', '--from', kept('late-start.csv')]).ended;
  expect(stdout).toMatch(/ 0 MiB ┤[▁-█]+\n/);
});

test('three-days.csv passes, and its last line says when the card is full', async () => {
  const { status, stdout } = await vramkit(['leak', '--from', kept('three-days.csv')]).ended;
  expect([status, stdout.trimEnd().split('\n').at(-1)]).toEqual([
    0,
    'PASS  Within the limit, but GPU 0 grows by 3.3 MiB/min. At that rate the card is full in 30h 53m. Passed: peak, slope.',
  ]);
});

test.each([
  ['grows by 6 MiB/min. That is 8.44 GiB a day, on a card of unknown size.', (n) => 4000 + n],
  ['No leak found.', (n) => 4000 + ((n * 7) % 5)],
])('a pass says: %s', async (words, usedAt) => {
  const file = saved(log('time,mem_used', ({ n, iso }) => `${iso},${usedAt(n)}`));
  expect(await vramkit(['leak', '--from', file]).ended).toMatchObject({
    status: 0,
    stdout: expect.stringContaining(words),
  });
});
