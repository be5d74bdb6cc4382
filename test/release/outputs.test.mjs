// The files in stored/outputs were written by commit 90952aa. Never write them anew.
import { cpSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { ROOT, vramkit } from '../support/children.mjs';
import { scratch } from '../support/scratch.mjs';
import { cards, load } from './support/cards.mjs';

const STORED = join(ROOT, 'test/release/stored');
const RECORDING = join(STORED, 'outputs/leak.jsonl');

test('a recording of version 2 opens, with the key in its URL masked', async () => {
  expect(readFileSync(RECORDING, 'utf8')).toContain('api_key=MADEUPKEY');
  expect(await load('vramkit/leak').runLeakTest({ from: RECORDING })).toMatchObject({
    verdict: 'pass',
    target: expect.stringMatching(/^http:\/\/127\.0\.0\.1:\d+\/embed\?api_key=\*\*\*$/),
    cards: [{ baselineBytes: 2 * 1024 ** 3, processes: null }],
    requests: { sent: 30, passed: 30 },
  });
});

test.for([
  ['leak', '--record', 'leak.jsonl'],
  ['leak', '--record', 'outputs/leak.jsonl'],
  ['leak', '--junit', 'outputs/leak.xml'],
  ['leak', '--html', 'outputs/leak.html'],
  ['run', '--report', 'outputs/report.json'],
])('%s %s replaces the stored %s', async ([command, flag, name]) => {
  const path = join(scratch(), 'output');
  cpSync(join(STORED, name), path);
  const rest =
    command === 'run' ? ['--', process.execPath, '-v'] : ['--pid', String(process.pid), '--duration', '10ms'];
  const { status } = await vramkit([command, flag, path, '--label', 'today', ...rest], { env: cards('24G').env }).ended;
  expect(status).toBe(command === 'run' ? 0 : 3);
  expect(readFileSync(path, 'utf8')).toContain('today');
});
