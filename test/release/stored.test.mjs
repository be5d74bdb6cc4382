// What users stored with the release opens whole. The release itself wrote everything in stored/: never edit it.
// fleet.jsonl holds its keys in Redis, as the commands that make them.
import { cpSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { expect, test, vi } from 'vitest';
import { scripted } from '../builds/support/archives.mjs';
import { oneBuild } from '../builds/support/one-build.mjs';
import { fleet } from '../bullmq/support/fleet.mjs';
import { scratch } from '../support/scratch.mjs';
import { load } from './support/cards.mjs';

const STORED = fileURLToPath(new URL('stored', import.meta.url));
const GiB = 1024 ** 3;

test.skipIf(process.platform === 'win32')('pins, an installed build and a build that failed', async () => {
  const { ensureBestBuild, findInstalled, preferredBuilds } = load('vramkit/builds');
  const root = scratch();
  cpSync(join(STORED, 'builds'), root, { recursive: true });
  const snapshot = async () => ({ driverVersion: '580.00', cudaVersion: 13000, simulated: true, devices: [{}] });
  const options = { pins: join(root, 'llama-pins.json'), platform: 'linux-x64', probe: { snapshot } };
  const installed = { key: 'linux-x64', executable: join(root, 'runtime/linux-x64/llama-server') };
  const fetch = vi.fn(() => new Response('', { status: 404 }));

  expect(await preferredBuilds(options)).toEqual(['linux-x64-cuda-12.0', 'linux-x64']);
  expect(await findInstalled({ root, key: 'linux-x64' })).toEqual(installed);
  expect(await ensureBestBuild({ ...options, root, fetch, onWarning() {} })).toMatchObject({
    ...installed,
    skipped: [{ key: 'linux-x64-cuda-12.0', reason: expect.stringContaining('lists no CUDA device') }],
  });
  expect(fetch).not.toHaveBeenCalled();
});

test.skipIf(process.platform === 'win32')(
  'a build whose record lists no files is kept aside for a new pin',
  async () => {
    const { options, root, folder } = await oneBuild(scripted('echo newer'));
    cpSync(join(STORED, 'builds'), root, { recursive: true });
    writeFileSync(join(folder, 'model.gguf'), 'weights');
    const onWarning = vi.fn();
    const { executable } = await load('vramkit/builds').ensureBestBuild({
      ...options,
      platform: 'linux-x64',
      onWarning,
    });
    expect(readFileSync(executable, 'utf8')).toContain('newer');
    expect(readdirSync(`${folder}.old-1`)).toEqual(['llama-server', 'model.gguf']);
    expect(onWarning.mock.calls).toEqual([
      [{ code: 'BUILD_KEPT_ASIDE', message: expect.stringContaining(`${folder}.old-1`) }],
    ]);
  },
);

test("an older installer's files that were recorded as the pin are an unknown release", async () => {
  const root = scratch();
  cpSync(join(STORED, 'adopted-build'), root, { recursive: true });
  const [fetch, onWarning] = [vi.fn(), vi.fn()];
  const options = { pins: join(STORED, 'builds/llama-pins.json'), root, key: 'linux-x64', fetch, onWarning };
  const { executable } = await load('vramkit/builds').installBuild(options);
  expect(executable).toBe(join(root, 'runtime/linux-x64/llama-server'));
  expect(onWarning.mock.calls).toMatchObject([[{ code: 'BUILD_RELEASE_UNKNOWN' }]]);
  expect(fetch).not.toHaveBeenCalled();
});

test('a leak recording', async () => {
  expect(await load('vramkit/leak').runLeakTest({ from: join(STORED, 'leak.jsonl') })).toMatchObject({
    verdict: 'fail',
    label: 'speech',
    simulated: true,
    warmupMs: 200,
    loadEndMs: 4003.755,
    durationMs: 4305.755,
    // 16 MiB with each of 600 requests a minute.
    slopeMiBPerMin: expect.closeTo(9600, -2),
    cards: [{ sampleCount: 23, totalBytes: 24 * GiB, baselineBytes: 2 * GiB, peakBytes: 2.625 * GiB }],
    requests: { sent: 40, passed: 40, failed: 0, latency: { p50Ms: 0.746 } },
  });
});

test('a fleet with a known worker and two queued jobs', async (context) => {
  const { client, queue, worker, realCards, finished, warnings } = await fleet(context);
  const commands = readFileSync(join(STORED, 'fleet.jsonl'), 'utf8').trim().split('\n');
  for (const command of commands) await client.call(...JSON.parse(command));
  expect(await queue.workers()).toMatchObject([
    { host: 'desk', aliases: ['big'], online: false, totalVramBytes: 24 * GiB, seenAtMs: 1798207479411 },
  ]);
  expect(await queue.getJobCounts('waiting')).toEqual({ waiting: 2 });

  const ran = [];
  // The stored jobs carry no mark of a simulated queue, so they are for real workers.
  await worker('desk', realCards('24G'), ({ name, data }, { vramBytes }) => ran.push([name, data, vramBytes]), {
    aliases: ['big'],
    concurrency: 1,
  });
  await finished({ id: '1' });
  expect((await finished({ id: '2' })).opts).toMatchObject({ attempts: 2, timeoutMs: 600_000 });
  expect(ran).toEqual([
    ['transcribe', { file: 'talk.wav' }, 8 * GiB],
    ['embed', { text: 'first in' }, 2 * GiB],
  ]);
  expect(warnings).toEqual([]);
});
