import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { GiB, linesOf, recordWith } from '../history/support/records.mjs';
import { vramkit } from '../support/children.mjs';
import { scratch } from '../support/scratch.mjs';

const RECORDS = [
  recordWith({ simulated: false }),
  recordWith({ key: 'a\x1b[2J', vramBytes: 4 * GiB, peakBytes: null, outcome: 'failed', status: 3 }),
];

function history(content, ...args) {
  const path = join(scratch(), 'history.jsonl');
  if (content !== undefined) writeFileSync(path, content);
  return vramkit(['history', ...args], { env: { VRAMKIT_HISTORY: path, TZ: 'UTC' } }).ended;
}

test('a table, in which text stays text', async () => {
  expect((await history(linesOf(RECORDS))).stdout.split('\n')).toEqual([
    'ENDED             JOB  KEY    LABEL               OUTCOME     RESERVED     PEAK  WAITED    RAN',
    '2026-03-01 14:05  -    train  python              succeeded    no size    5 GiB    1.2s  1m 5s',
    '2026-03-01 14:05  -    a\ufffd[2J  python (simulated)  failed (3)     4 GiB  unknown    1.2s  1m 5s',
    '',
  ]);
});

test('JSON is an array, of one key if asked, and empty where there is no history', async () => {
  const json = async (...args) => JSON.parse((await history(...args, '--json')).stdout);
  expect(await json(linesOf(RECORDS))).toEqual(RECORDS);
  expect(await json(linesOf(RECORDS), '--key', 'train')).toEqual([RECORDS[0]]);
  expect(await json(undefined)).toEqual([]);
  expect(await vramkit(['history', '--json'], { env: { VRAMKIT_HISTORY: 'off' } }).ended).toMatchObject({
    stdout: '[]\n',
    stderr: expect.stringContaining('is off'),
  });
});

test('a line that cannot be read costs that record only, and is named', async () => {
  const bad = linesOf([recordWith({ peakBytes: '5G' }), recordWith({ version: 2 }), null]);
  const text = `\ufeff${linesOf([RECORDS[0]])}\0\xff\n${bad}\n${linesOf([RECORDS[1]]).trim()}`.replaceAll('\n', '\r\n');
  const { status, stdout, stderr } = await history(text, '--json');
  expect([status, JSON.parse(stdout)]).toEqual([0, RECORDS]);
  expect(stderr).toMatch(/skipped 4 lines.*history.jsonl:2\n/);
});
