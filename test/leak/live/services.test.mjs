// Services that behave as real ones do: busy in bursts, failing now and then, keeping a cache.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { runLeakTest } from '../../../dist/leak/index.js';
import { vramkit } from '../../support/children.mjs';
import { scratch } from '../../support/scratch.mjs';
import { BRIEF_FLAGS, cards, httpServer, leak, statuses } from '../support/rig.mjs';

const GiB = 1024 ** 3;
const PACE = [...BRIEF_FLAGS, '--rpm', '1200', '--cooldown', '50ms'];

async function service(answer) {
  const gpus = cards('24G');
  gpus.allocate('6G');
  let count = 0;
  const { url } = await httpServer((_, response) => answer(response, gpus, count++));
  return { url, env: gpus.env };
}

test.each([
  ['the card', []],
  ['a process', ['--pid', String(process.pid)]],
])('a peak that keeps step with the readings is found on %s, and recorded', async (_, flags) => {
  const { url, env } = await service((response, gpus) => {
    setTimeout(() => {
      const work = gpus.allocate('17G');
      setTimeout(() => response.end(work.free()), 500);
    }, 200);
  });
  const record = join(scratch(), 'run.jsonl');
  const pace = '--rpm 60 --poll 1s --duration 3s --warmup 0 --cooldown 0'.split(' ');
  const { status, report } = await leak(['--url', url, ...pace, ...flags, '--record', record], env).ended;
  expect([status, report.cards[0].peakBytes, statuses(report).peak]).toEqual([1, 23 * GiB, 'fail']);
  expect((await leak(['--from', record]).ended).report).toEqual(report);
});

test('a peak is found though no kept reading has it', async () => {
  const gpus = cards('24G');
  const load = () => {
    const work = gpus.allocate('23G');
    return new Promise((resolve) => setTimeout(() => resolve(work.free()), 1000));
  };
  const report = await runLeakTest({ load, probe: gpus.probe, rpm: 1, durationMs: 100, cooldownMs: 0 });
  expect(report.gates[0]).toMatchObject({ status: 'fail', message: '23 GiB of 24 GiB, between the charted readings' });
  expect(report.cards[0].sampleCount).toBe(2);
});

test('two failures in five cannot pass, in JUnit either, unless they are allowed', async () => {
  const { url, env } = await service((response, _, count) => response.writeHead(count % 5 < 2 ? 500 : 200).end());
  const [junit, record] = ['leak.xml', 'run.jsonl'].map((name) => join(scratch(), name));
  const { status, report } = await leak(['--url', url, ...PACE, '--junit', junit, '--record', record], env).ended;
  expect([status, report.doubts]).toEqual([
    3,
    ['More than 1% of the requests failed: 16 of 40, chiefly with HTTP 500.'],
  ]);
  expect(readFileSync(junit, 'utf8')).toContain('<error message="More than 1% of the requests failed');
  const allowing = async (percent) => (await leak(['--from', record, '--max-failed', percent]).ended).status;
  expect([await allowing('39.9'), await allowing('40%')]).toEqual([3, 0]);
});

test.each([
  [[], 0, '6 GiB at first, 10 GiB with a cache of 4 GiB, 10 GiB after the cool-down'],
  [['--max-recovery', '20'], 1, '6 GiB at first, 10 GiB after the cool-down'],
  [['--preset', 'parakeet', '--audio-duration', '10ms'], 1, '6 GiB at first, 10 GiB after the cool-down'],
])('a caching allocator with %j: status %d, and the same from its recording', async (flags, status, message) => {
  const gpus = cards('24G');
  gpus.allocate('6G');
  let cached = 0;
  const { url } = await httpServer(({ url: path }, response) => {
    if (!/health|metrics/.test(path) && cached++ < 4) gpus.allocate('1G');
    response.end('parakeet_gpu_oom_total 0\n');
  });
  const record = join(scratch(), 'run.jsonl');
  const live = await vramkit(['leak', '--url', url, ...PACE, ...flags, '--record', record], { env: gpus.env }).ended;
  expect(live).toMatchObject({ status, stdout: expect.stringContaining(message) });
  expect(live.stdout).toContain('baseline 6 GiB · cache 4 GiB');
  expect(await vramkit(['leak', '--from', record]).ended).toMatchObject({ status, stdout: live.stdout });
});
