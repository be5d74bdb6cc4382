// The thing under test must be on the card, and stay there. Other processes' memory and an empty card are no evidence.
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { runLeakTest } from '../../dist/leak/index.js';
import { Turnover } from '../../dist/leak/live/turnover.js';
import { scratch } from '../support/scratch.mjs';
import { saved } from './support/logs.mjs';
import { BRIEF, cards, httpServer, leak } from './support/rig.mjs';

const MiB = 1024 ** 2;
const inconclusive = (words) => ({ verdict: 'inconclusive', doubts: [expect.stringContaining(words)] });

/** `held` gives the MiB of each process, by pid. */
function reading(held, isListed = true) {
  const processes = Object.entries(held).map(([pid, mib]) => ({ pid: Number(pid), name: null, usedBytes: mib * MiB }));
  const usedBytes = processes.reduce((sum, process) => sum + process.usedBytes, 0);
  return { label: 'GPU 0', usedBytes, processes: isListed ? processes : null };
}

test.each([
  ['a worker dies', [{ 7: 900 }, {}], {}, 'Process 7 left its card after 1s.'],
  [
    'one of four dies',
    [
      { 6: 900, 7: 900, 8: 900, 9: 900 },
      { 6: 900, 8: 900, 9: 900 },
    ],
    {},
    'Process 7 left',
  ],
  ['a worker is replaced', [{ 7: 900 }, { 8: 900 }], {}, 'and another process came'],
  ['an unlisted worker dies', [{ 7: 900 }, {}], { isListed: false }, 'The memory of GPU 0 fell to nothing'],
  ['a command succeeds after a restart', [{ 7: 900 }, {}, { 8: 900 }], { hasSucceeded: true }, 'Process 7 left'],
  ['a command succeeds as its workers end', [{ 7: 900, 8: 900 }, { 8: 900 }, {}], { hasSucceeded: true }, undefined],
  ['a small process comes and goes', [{ 7: 9000, 8: 400 }, { 7: 9000 }], {}, undefined],
  ['a worker starts late', [{}, { 7: 900 }], {}, undefined],
])('the doubt when %s', (_, readings, { isListed, hasSucceeded = false }, words) => {
  const turnover = new Turnover();
  for (const [second, held] of readings.entries()) turnover.see(1000 * second, [reading(held, isListed)]);
  expect(turnover.doubt(hasSucceeded, String)).toEqual(words && expect.stringContaining(words));
});

describe('a server whose worker', () => {
  /** `heldAt` gives what is on the card, from the run's last progress. */
  async function run(heldAt, options) {
    const [{ url }, empty] = await Promise.all([httpServer(), cards('24G').probe.snapshot()]);
    let progress = { phase: 'warmup', elapsedMs: 0 };
    const snapshot = async () => {
      const [device, { usedBytes, processes }] = [empty.devices[0], reading(heldAt(progress))];
      return { ...empty, devices: [{ ...device, processes, memory: { ...device.memory, usedBytes } }] };
    };
    const onProgress = (latest) => {
      progress = latest;
    };
    return runLeakTest({ ...BRIEF, durationMs: 1200, rpm: 1200, url, probe: { snapshot }, onProgress, ...options });
  }

  test('is replaced again and again is inconclusive', async () => {
    const report = await run(({ elapsedMs }) => (elapsedMs ? { [1 + Math.floor(elapsedMs / 300)]: 900 } : {}));
    expect(report).toMatchObject(inconclusive('and another process came'));
  });

  test('dies in the warm-up is inconclusive', async () => {
    const report = await run(({ elapsedMs }) => (elapsedMs > 0 && elapsedMs < 200 ? { 7: 900 } : {}), {
      warmupMs: 600,
    });
    expect(report).toMatchObject(inconclusive('No memory was in use'));
  });

  test('is loaded by the first request and unloaded in the cool-down passes', async () => {
    const heldAt = ({ phase, elapsedMs }) => (elapsedMs > 0 && phase !== 'cooldown' ? { 7: 900 } : {});
    expect(await run(heldAt, { cooldownMs: 300, warmupMs: 300 })).toMatchObject({ verdict: 'pass', doubts: [] });
  });
});

test("a command that never uses its whole card does not pass on another process's memory", async () => {
  const gpus = cards('24G');
  gpus.allocate('2G');
  const command = [process.execPath, '-e', 'setInterval(() => {}, 1000)'];
  const report = await runLeakTest({ ...BRIEF, durationMs: 800, command, wholeCard: true, probe: gpus.probe });
  expect(report).toMatchObject(inconclusive('was there before the command started'));
});

test('a command is not started if its URL answers already', async () => {
  const [{ url, seen }, mark] = [await httpServer(), join(scratch(), 'started')];
  const command = [process.execPath, '-e', 'fs.writeFileSync(process.argv[1], "")', mark];
  const { status, stderr } = await leak(['--url', url, '--', ...command], cards('24G').env).ended;
  expect([status, seen, existsSync(mark)]).toEqual([2, [], false]);
  expect(stderr).toContain('answers before the command has started');
});

test.each([
  ['no time', [0, 0], inconclusive('No memory was in use at any reading')],
  ['its first 5 minutes', [0, 5], inconclusive('was in use for only 4m')],
  ['all but 2 minutes at each end', [2, 18], { verdict: 'pass' }],
])('a log of 20 minutes with a job for %s', async (_, [from, to], expected) => {
  const rows = Array.from({ length: 120 }, (_, n) => {
    const used = n >= 6 * from && n < 6 * to ? 4000 : 0;
    return `${new Date(Date.UTC(2026, 0, 1, 0, 0, 10 * n)).toISOString()}, ${used} MiB`;
  });
  const log = saved(`timestamp, memory.used [MiB]\n${rows.join('\n')}\n`);
  expect(await runLeakTest({ from: log })).toMatchObject(expected);
});
