import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { syntheticSpeech } from '../../../dist/leak/parakeet/speech.js';
import { scratch } from '../../support/scratch.mjs';
import { BRIEF_FLAGS, cards, httpServer, leak, SPEECH_SERVER, speechServer, statuses } from '../support/rig.mjs';

const GiB = 1024 ** 3;
const PACE = [...BRIEF_FLAGS, '--rpm', '1200', '--cooldown', '50ms', '--audio-duration', '100ms'];
const preset = ({ url }, env, ...more) => leak(['--preset', 'parakeet', '--url', url, ...PACE, ...more], env);
const readings = (file) => (existsSync(file) ? readFileSync(file, 'utf8').split('"sample"').length - 1 : 0);

test('a sound server passes every gate', async () => {
  const { env } = cards('24G');
  const server = await speechServer(env);
  const { status, report } = await preset(server, env).ended;
  expect(statuses(report)).toEqual({ peak: 'pass', slope: 'pass', oom: 'pass', recovery: 'pass' });
  expect(report).toMatchObject({ verdict: 'pass', simulated: true, requests: { sent: 40, passed: 40, failed: 0 } });
  expect(status).toBe(0);
  await expect.poll(server.uploads).toHaveLength(40);
  expect(server.uploads()[0]).toMatchObject({ type: 'audio/wav', channels: 1, hertz: 16_000, seconds: 0.1 });
});

test('a leaking server fails on its own card, and its recording gives the same report', async () => {
  const { env } = cards('2x24G');
  const record = join(scratch(), 'new folder', 'run.jsonl');
  const server = await speechServer(env, { leak: '64M', device: 1 });
  const { status, report } = await preset(server, env, '--record', record).ended;
  expect(report.cards.map(statuses)).toEqual([
    { peak: 'pass', slope: 'pass', oom: 'pass', recovery: 'pass' },
    { peak: 'pass', slope: 'fail', oom: 'pass', recovery: 'fail' },
  ]);
  expect(report.cards[1]).toMatchObject({ baselineBytes: 6 * GiB, finalBytes: 8.5 * GiB });
  expect(status).toBe(1);
  expect((await leak(['--from', record]).ended).report).toEqual(report);
  expect((await leak(['--from', record, '--device', '0']).ended).status).toBe(0);
});

test('a server that fails most requests is inconclusive', async () => {
  const { env } = cards('24G');
  const { status, report } = await preset(await speechServer(env, { failing: true }), env).ended;
  expect(report.doubts).toEqual(['Most requests failed: 30 of 40, chiefly with HTTP 500.']);
  expect(status).toBe(3);
});

test('a server that restarts is inconclusive', async () => {
  const { env } = cards('24G');
  const first = await speechServer(env);
  const run = preset(first, env, '--duration', '5');
  await expect.poll(() => first.uploads().length).toBeGreaterThan(5);
  first.child.kill('SIGKILL');
  await first.child.ended;
  await speechServer(env, { port: first.port, earlierOoms: 0 });
  const { status, report } = await run.ended;
  expect(report.doubts[0]).toMatch(/^The server restarted/);
  expect(status).toBe(3);
});

test('five out-of-memory errors stop the run early, and it fails', async () => {
  const { env } = cards('24G');
  const { status, report } = await preset(await speechServer(env, { ooms: 1 }), env, '--duration', '1h').ended;
  expect(statuses(report).oom).toBe('fail');
  expect(report.notes.join()).toMatch(/had run out of memory \d+ times/);
  expect(status).toBe(1);
});

test('a failed health check is status 2, sends no load and keeps an earlier recording', async () => {
  const { env } = cards('24G');
  const record = join(scratch(), 'run.jsonl');
  const earlier = '{"format":"vramkit-leak","version":2}\n';
  writeFileSync(record, earlier);
  const server = await speechServer(env, { sick: true });
  const { status, stdout, stderr } = await preset(server, env, '--record', record).ended;
  expect(stderr).toContain(`the health check of ${server.url}/health failed: HTTP 503`);
  expect([status, stdout, server.uploads(), readFileSync(record, 'utf8')]).toEqual([2, '', [], earlier]);
});

test("with no GPU the server's RAM stands in, under that name", async () => {
  const nowhere = join(scratch(), 'absent');
  const env = { VRAMKIT_SIMULATE: '', VRAMKIT_NVML_PATH: nowhere, VRAMKIT_SMI_PATH: nowhere };
  const server = await speechServer(env, { leak: '16M' });
  const { report } = await preset(server, env).ended;
  expect(report.cards[0]).toMatchObject({ label: 'server RAM (process_resident_memory_bytes)', baselineBytes: GiB });
  expect(statuses(report)).toMatchObject({ peak: 'skipped', slope: 'fail' });
  const blind = await leak(['--url', `${server.url}/health`], env).ended;
  expect(blind).toMatchObject({ status: 3, stderr: expect.stringContaining("No GPU's memory can be read") });
});

test('the preset reads its variables, a flag wins over them, and a folder of audio is sent in turn', async () => {
  const gpus = cards('24G');
  const folder = scratch();
  const wav = Buffer.from(await syntheticSpeech(50).arrayBuffer());
  for (const name of ['b.WAV', 'a.wav', '._a.wav', 'notes.txt']) writeFileSync(join(folder, name), wav);
  const server = await speechServer(gpus.env);
  const env = {
    ...gpus.env,
    PARAKEET_URL: `${server.url}/`,
    LEAK_TEST_DURATION: '1',
    LEAK_TEST_RPM: '1',
    LEAK_TEST_VRAM_POLL: '0.05',
    LEAK_TEST_COOLDOWN: '0',
    LEAK_TEST_AUDIO_DIR: folder,
    LEAK_TEST_HEADROOM_PCT: '20',
    LEAK_TEST_SLOPE_THRESH: '7',
  };
  const { report } = await leak(['--preset', 'parakeet', '--rpm', '240'], env).ended;
  expect(report.gates.slice(0, 2)).toMatchObject([{ status: 'fail', value: 25, limit: 20 }, { limit: 7 }]);
  await expect
    .poll(() =>
      server
        .uploads()
        .map(({ name }) => name)
        .sort(),
    )
    .toEqual(['a.wav', 'a.wav', 'b.WAV', 'b.WAV']);
  const wrong = await leak(['--preset', 'parakeet'], { ...env, LEAK_TEST_RPM: 'fast' }).ended;
  expect(wrong).toMatchObject({ status: 2, stderr: expect.stringContaining('LEAK_TEST_RPM: expected a number') });
});

test('a server given as a command is started, awaited, judged and ended', async () => {
  const { env, probe } = cards('24G');
  const place = await httpServer();
  place.close();
  const command = [process.execPath, SPEECH_SERVER, JSON.stringify({ port: place.port, leak: '64M' })];
  const { report } = await preset(place, env, '--', ...command).ended;
  expect(report).toMatchObject({ verdict: 'fail', requests: { passed: 40 }, cards: [{ baselineBytes: 6 * GiB }] });
  expect((await probe.snapshot({ fresh: true })).devices[0].processes).toEqual([]);
});

test.skipIf(process.platform === 'win32')('Ctrl-C reports on what was measured, and is no pass', async () => {
  const { env } = cards('24G');
  const record = join(scratch(), 'run.jsonl');
  const run = preset(await speechServer(env), env, '--duration', '1h', '--record', record);
  await expect.poll(() => readings(record)).toBeGreaterThan(30);
  run.kill('SIGINT');
  const { status, report } = await run.ended;
  expect(report.doubts).toEqual([expect.stringContaining('it was interrupted')]);
  expect([status, statuses(report).slope]).toEqual([3, 'pass']);
});

test('a killed run keeps its recording, which still shows the leak', async () => {
  const { env } = cards('24G');
  const record = join(scratch(), 'run.jsonl');
  const run = preset(await speechServer(env, { leak: '8M' }), env, '--duration', '1h', '--record', record);
  await expect.poll(() => readings(record)).toBeGreaterThan(60);
  run.kill('SIGKILL');
  await run.ended;
  const { report } = await leak(['--from', record]).ended;
  expect(statuses(report)).toMatchObject({ slope: 'fail', recovery: 'skipped' });
  expect(report.doubts).toContainEqual(expect.stringContaining('stops short'));
});
