import { appendFileSync, readdirSync, renameSync, rmSync, statSync, truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { afterEach, expect, test, vi } from 'vitest';
import { appendRecord, FULL_BYTES } from '../../dist/history/append.js';
import { IndexedRuns } from '../../dist/history/indexed-runs.js';
import { historyPath } from '../../dist/history/location.js';
import { readHistory } from '../../dist/history/read.js';
import { RecentRuns } from '../../dist/history/recent-runs.js';
import { takeRecent } from '../../dist/history/sizing.js';
import { node } from '../support/children.mjs';
import { scratch } from '../support/scratch.mjs';
import { linesOf, recordWith } from './support/records.mjs';

afterEach(() => vi.unstubAllEnvs());

const newPath = () => join(scratch(), 'history.jsonl');
const numbers = (records) => records.map(({ ranMs }) => ranMs);

/** A process that adds `count` numbered records once it is given a line, and prints the number of each. */
const writer = (path, key, count) =>
  node(`const { appendRecord } = require('./dist/history/append');
    console.log('ready');
    process.stdin.once('data', () => {
      for (let ranMs = 0; ranMs < ${count}; ranMs++) {
        appendRecord(${JSON.stringify(path)}, { ...${JSON.stringify(recordWith({ key }))}, ranMs });
        if (ranMs === 50) require('fs').writeSync(1, 'past 50');
      }
    });`);

test.runIf(process.platform === 'linux')('it lies in the state folder, or where VRAMKIT_HISTORY says', () => {
  const folder = scratch();
  const pathWith = (VRAMKIT_HISTORY, XDG_STATE_HOME) => {
    for (const [name, value] of Object.entries({ HOME: folder, VRAMKIT_HISTORY, XDG_STATE_HOME }))
      vi.stubEnv(name, value);
    return historyPath()?.replace(folder, '~');
  };
  expect(pathWith('', 'not/absolute')).toBe('~/.local/state/vramkit/history.jsonl');
  expect(pathWith(undefined, join(folder, 's'))).toBe('~/s/vramkit/history.jsonl');
  expect([folder, `${folder}/new/`, `${folder}/h`, 'off'].map((chosen) => pathWith(chosen))).toEqual([
    '~/history.jsonl',
    '~/new/history.jsonl',
    '~/h',
    undefined,
  ]);
});

test.skipIf(process.platform === 'win32')('only its user can read it', () => {
  const folder = join(scratch(), 'new');
  appendRecord(join(folder, 'h'), recordWith());
  expect([folder, join(folder, 'h')].map((path) => statSync(path).mode & 0o777)).toEqual([0o700, 0o600]);
});

test('many writers lose nothing, also when the file fills and is moved aside', async () => {
  const path = newPath();
  const filler = linesOf([recordWith({ key: 'filler', label: 'x'.repeat(50_000) })]);
  const fillers = Math.floor(FULL_BYTES / filler.length) - 3;
  writeFileSync(path, filler.repeat(fillers));
  const writers = Array.from({ length: 6 }, (_, index) => writer(path, `w${index}`, 300));
  for (const child of writers) await child.says('ready');
  for (const child of writers) child.stdin.end('\n');
  for (const { ended } of writers) expect(await ended).toMatchObject({ status: 0 });

  const { records, unreadable } = readHistory(path);
  expect([records.length, unreadable]).toEqual([fillers + 6 * 300, []]);
  expect(statSync(path).size).toBeLessThan(FULL_BYTES / 10);
  expect(numbers(records.filter(({ key }) => key === 'w3'))).toEqual([...Array(300).keys()]);
});

test('it never holds more than two full files', () => {
  const path = newPath();
  for (let ranMs = 0; ranMs < 70; ranMs++)
    appendRecord(path, recordWith({ ranMs, label: 'x'.repeat(FULL_BYTES / 20) }));
  expect(readdirSync(join(path, '..'))).toEqual(['history.jsonl', 'history.jsonl.1']);
  expect(numbers(readHistory(path).records)).toEqual([...Array(70).keys()].slice(40));
});

test('a writer that is killed leaves what it had written', async () => {
  const path = newPath();
  const child = writer(path, 'train', Infinity);
  child.stdout.on('data', (text) => text.includes('past 50') && child.kill('SIGKILL'));
  child.stdin.end('\n');
  await child.ended;
  appendRecord(path, recordWith({ key: 'next' }));
  const { records } = readHistory(path);
  expect(records.pop().key).toBe('next');
  expect(numbers(records)).toEqual([...Array(Math.max(51, records.length)).keys()]);
});

test('a record cut at any byte costs that record only, even if the next follows on its line', () => {
  const path = newPath();
  const [first, cut, last] = [1, 2, 3].map((ranMs) => recordWith({ ranMs }));
  for (let length = 1; length < linesOf([cut]).length - 1; length++) {
    for (const add of [() => appendRecord(path, last), () => appendFileSync(path, linesOf([last]))]) {
      writeFileSync(path, linesOf([first]) + linesOf([cut]).slice(0, length));
      add();
      expect(readHistory(path).records).toEqual([first, last]);
      expect(new RecentRuns(path, 'train', true).read()).toEqual([last, first]);
      expect(new IndexedRuns(path).read('train', true)).toEqual([last, first]);
    }
  }
});

test('the search and the index find what reading every record does, as the file grows, is cut, moves or goes', () => {
  const keys = ['a', 'a"', 'ü\n', '{"version":1,"key":"a"'];
  const entry = fc.record({
    key: fc.constantFrom(...keys),
    simulated: fc.boolean(),
    outcome: fc.constantFrom('succeeded', 'failed'),
    ranMs: fc.nat(),
    label: fc.nat(9000).map((length) => 'x'.repeat(length)),
  });
  const step = fc.oneof(
    {
      weight: 9,
      arbitrary: fc.array(entry, { maxLength: 80, size: 'max' }).map((list) => linesOf(list.map(recordWith))),
    },
    fc.constantFrom('\0'.repeat(200_000), 'damage\n', '{"version":1,"key":"a"}\n', 'CUT', 'ROTATE', 'REMOVE'),
  );
  const property = fc.property(fc.array(step, { maxLength: 6 }), fc.constantFrom(...keys), (steps, key) => {
    const path = newPath();
    writeFileSync(`${path}.1`, linesOf([recordWith({ key })]));
    const recent = new RecentRuns(path, key, true);
    const indexed = new IndexedRuns(path);
    for (const text of steps) {
      appendFileSync(path, '');
      if (text === 'CUT') truncateSync(path, statSync(path).size >> 1);
      else if (text === 'ROTATE') renameSync(path, `${path}.1`);
      else if (text === 'REMOVE') rmSync(path);
      else appendFileSync(path, text);
      const all = readHistory(path).records.filter((record) => record.key === key && record.simulated);
      const expected = numbers(takeRecent(all.reverse()).runs);
      expect(numbers(recent.read())).toEqual(expected);
      expect(numbers(indexed.read(key, true))).toEqual(expected);
    }
  });
  fc.assert(property, { numRuns: 150, seed: 106181690 });
});
