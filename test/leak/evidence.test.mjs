// A live run passes only if it saw the memory of the thing under test from start to end.
import dns from 'node:dns/promises';
import { existsSync } from 'node:fs';
import { networkInterfaces } from 'node:os';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { runLeakTest } from '../../dist/leak/index.js';
import { readingOf } from '../../dist/leak/live/cards.js';
import { isOnThisMachine } from '../../dist/leak/live/this-machine.js';
import { scratch } from '../support/scratch.mjs';
import { BRIEF, cards, httpServer, leak } from './support/rig.mjs';

const RAM = 'server RAM (process_resident_memory_bytes)';
const inconclusive = (words) => ({ verdict: 'inconclusive', doubts: [expect.stringContaining(words)] });

/** A sound server with 2 GiB on card 0 of two. `onRequest` hears the number of each request. */
async function setUp(faults, onRequest = () => {}) {
  const gpus = cards('2x24G');
  gpus.allocate('2G', { device: 0 });
  gpus.setFaults(faults);
  const { url, seen } = await httpServer((_, response) => {
    onRequest(seen.length, gpus);
    response.end('process_resident_memory_bytes 1e9\n');
  });
  return { gpus, url, seen, run: (more) => runLeakTest({ ...BRIEF, rpm: 1200, url, probe: gpus.probe, ...more }) };
}

describe('with a broken driver', () => {
  test.each([{}, { device: 0 }, { metricsUrl: '/metrics' }, { preset: 'parakeet', ram: false }])(
    '%j is inconclusive at once',
    async (options) => {
      const { run } = await setUp({ driver: 'mismatched' });
      const report = await run({ ...options, durationMs: 3_600_000 });
      expect(report).toMatchObject({ ...inconclusive('options.ram'), cards: [], requests: null });
    },
  );

  test('a command is not started, and the status is 3', async () => {
    const { gpus } = await setUp({ driver: 'mismatched' });
    const mark = join(scratch(), 'started');
    const command = [process.execPath, '-e', 'fs.writeFileSync(process.argv[1], "")', mark];
    expect([(await leak(['--', ...command], gpus.env).ended).status, existsSync(mark)]).toEqual([3, false]);
  });

  test("the server's RAM stands in when that is asked for, also in the recording", async () => {
    const { run } = await setUp({ driver: 'mismatched' });
    const record = join(scratch(), 'run.jsonl');
    const report = await run({ metricsUrl: '/metrics', ram: true, record });
    expect(report).toMatchObject({ verdict: 'pass', cards: [{ label: RAM, baselineBytes: 1e9 }] });
    expect(await runLeakTest({ from: record })).toEqual(report);
  });
});

describe('with a card that cannot be read', () => {
  test('the run cannot pass', async () => {
    const { run } = await setUp({ lostCards: [1] });
    expect(await run()).toMatchObject(inconclusive('The memory of GPU 1 could not be read'));
    expect(await run({ device: 1 })).toMatchObject(inconclusive("No GPU's memory can be read"));
  });

  test('another card can, if it is named', async () => {
    const { run } = await setUp({ lostCards: [1] });
    expect((await run({ device: 0 })).verdict).toBe('pass');
  });
});

test.each([
  [{ lostCards: [1] }, 'could not be read'],
  [{ driver: 'mismatched' }, 'could not be read'],
  [{ unknownSizes: true }, 'options.wholeCard'],
])('%j for a short part of the run keeps it from passing', async (faults, words) => {
  const { run } = await setUp({}, (count, gpus) => {
    if (count === 10) gpus.setFaults(faults);
    if (count === 18) gpus.setFaults({ lostCards: [], driver: 'working', unknownSizes: false });
  });
  expect(await run({ pid: process.pid })).toMatchObject(inconclusive(words));
});

test('a process that never uses its whole card does not pass', async () => {
  const report = await runLeakTest({ ...BRIEF, pid: process.pid, wholeCard: true, probe: cards('24G').probe });
  expect(report).toMatchObject(inconclusive('No memory was in use'));
});

describe('a URL on another machine', () => {
  // The test asks where the host is through the promise API, and connections do not. So the requests stay on loopback.
  function resolveElsewhere() {
    const lookup = vi.spyOn(dns, 'lookup').mockResolvedValue([{ address: '203.0.113.7', family: 4 }]);
    onTestFinished(() => lookup.mockRestore());
  }

  test('is inconclusive, and gets no load', async () => {
    const { run, seen } = await setUp({});
    resolveElsewhere();
    expect(await run()).toMatchObject(inconclusive('say with options.device or options.pid what to watch here'));
    expect(seen).toEqual([]);
  });

  test.each([
    [{ device: 0 }, 'GPU 0'],
    [{ pid: process.pid }, 'process'],
    [{ ram: true, metricsUrl: '/metrics' }, RAM],
  ])('can pass when %j says what to watch', async (options, label) => {
    const { run } = await setUp({});
    resolveElsewhere();
    expect(await run(options)).toMatchObject({ verdict: 'pass', cards: [{ label: expect.stringContaining(label) }] });
  });

  test("is told from this machine's own addresses", async () => {
    const own = Object.values(networkInterfaces()).flatMap((entries) =>
      entries.filter(({ family }) => family === 'IPv4'),
    );
    const hosts = [
      'localhost',
      '127.8.0.1',
      '[::1]',
      '[::ffff:127.0.0.1]',
      '0.0.0.0',
      ...own.map(({ address }) => address),
    ];
    for (const host of hosts) expect(await isOnThisMachine(new URL(`http://${host}/`)), host).toBe(true);
    expect(await isOnThisMachine(new URL('http://203.0.113.7/'))).toBe(false);
  });
});

test('the report names the processes that were on each card', async () => {
  const { run } = await setUp({});
  const report = await run({ durationMs: 100 });
  expect(report.cards.map(({ processes }) => processes)).toEqual([
    [{ pid: process.pid, name: expect.any(String) }],
    [],
  ]);
});

test.each([
  ['/home/ann/venv/bin/python', 'python'],
  ['C:\\Program Files\\Ollama\\ollama.exe', 'ollama.exe'],
  ['/opt/chrome --type=gpu --token=a/secret', 'chrome'],
  ['serve secret', 'serve'],
])('the process %s is recorded as %s', (name, recorded) => {
  expect(readingOf({ processes: [{ pid: 7, name, usedBytes: 1 }] }).processes).toEqual([{ pid: 7, name: recorded }]);
});
