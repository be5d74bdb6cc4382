import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { ensureBestBuild, findInstalled } from '../../lib/builds/index';
import { launchProblem } from '../../lib/builds/launch';
import { scratch } from '../support/scratch.mjs';
import { scripted } from './support/archives.mjs';
import { probeOf, standIn, status } from './support/github.mjs';

const CPU = 'linux-x64';
const CUDA = 'linux-x64-cuda';
const SEES_CARD = 'printf "Available devices:\\n  CUDA0: NVIDIA L4 (22563 MiB, 22370 MiB free)\\n"';
const SEES_NONE = 'echo "ggml_cuda_init: failed to initialize CUDA: no driver" >&2; echo "Available devices: (none)"';
const notCuda = (executable) => !executable.includes(CUDA);

async function twoBuilds({ cpu = 'true', cuda = SEES_CARD, serving } = {}) {
  const github = await standIn();
  const root = scratch();
  const builds = {
    [CPU]: github.asset('cpu', scripted(cpu)),
    [CUDA]: { accelerator: 'cuda', requires_cuda: 12040, ...github.asset('cuda', scripted(cuda), serving) },
  };
  const warnings = [];
  const onWarning = (warning) => warnings.push(warning);
  const options = { pins: { builds }, root, platform: CPU, probe: probeOf(12040), fetch: github.fetch, onWarning };
  const ensure = (more) => ensureBestBuild({ ...options, ...more });
  return { github, root, builds, warnings, ensure, fetched: () => github.downloads().map(({ name }) => name) };
}

test('the best build is launched where it will stay, on every call, and nothing else is fetched', async () => {
  const { ensure, fetched, root } = await twoBuilds();
  const verify = vi.fn(async () => true);
  const executable = join(root, 'runtime', CUDA, 'llama-server');
  expect(await ensure({ verify })).toEqual({ key: CUDA, executable, skipped: [] });
  await ensure({ verify });
  expect(verify.mock.calls).toEqual([[executable], [executable]]);
  expect(fetched()).toEqual(['cuda']);
});

test('a build that the machine rules out is not fetched, and has its reason', async () => {
  const { ensure, fetched } = await twoBuilds();
  const { skipped } = await ensure({ probe: probeOf(12020), verify: () => true });
  expect(skipped).toEqual([{ key: CUDA, reason: 'needs CUDA 12.4; the driver has CUDA 12.2' }]);
  expect(fetched()).toEqual(['cpu']);
});

test('a build that fails is removed, reported and remembered', async () => {
  const { ensure, fetched, warnings, root } = await twoBuilds();
  const verify = (executable) => notCuda(executable) || Promise.reject(new Error('no kernel image'));
  const reason = expect.stringContaining('no kernel image');
  for (const _ of ['at first', 'from the record']) {
    expect(await ensure({ verify })).toMatchObject({ key: CPU, skipped: [{ key: CUDA, reason }] });
    expect(warnings.splice(0)).toEqual([{ code: 'BUILD_SKIPPED', message: reason }]);
  }
  expect(fetched()).toEqual(['cuda', 'cpu']);
  expect(await findInstalled({ root, key: CUDA })).toBeNull();
  expect(JSON.parse(readFileSync(join(root, 'runtime', `${CUDA}.json`)))).toMatchObject({
    version: 1,
    failure: { reason },
  });
});

test.for([
  ['retryFailed is given', () => ({ retryFailed: true })],
  ['the driver changes', () => ({ probe: probeOf(12040, ['8.9'], '590.1') })],
  ['the pin changes', ({ builds, github }) => void Object.assign(builds[CUDA], github.asset('cuda', scripted(':')))],
  ['other cards are visible', () => void vi.stubEnv('CUDA_VISIBLE_DEVICES', '0,7')],
])('a failed build is tried again once %s', async ([, change]) => {
  onTestFinished(() => vi.unstubAllEnvs());
  const setting = await twoBuilds();
  await setting.ensure({ verify: notCuda });
  expect(await setting.ensure({ verify: () => true, ...change(setting) })).toMatchObject({ key: CUDA, skipped: [] });
});

test('two calls at once download a failing build once', async () => {
  const { ensure, fetched } = await twoBuilds();
  const results = await Promise.all([ensure({ verify: notCuda }), ensure({ verify: notCuda })]);
  expect(results.map(({ key }) => key)).toEqual([CPU, CPU]);
  expect(fetched()).toEqual(['cuda', 'cpu']);
});

test('a build that worked and fails once is kept', async () => {
  const { ensure, fetched } = await twoBuilds();
  const keys = [];
  for (const verify of [() => true, notCuda, () => true]) keys.push((await ensure({ verify })).key);
  expect(keys).toEqual([CUDA, CPU, CUDA]);
  expect(fetched()).toEqual(['cuda', 'cpu']);
});

test.for([
  ['is not found', status(404), 'BUILD_UNAVAILABLE', /linux-x64-cuda.*404/],
  ['meets an outage', status(503), 'BUILD_UNAVAILABLE', /linux-x64-cuda.*503/],
  ['is another file', (_, reply, bytes) => reply.end(Buffer.alloc(bytes.length)), 'BUILD_VERIFICATION', /digest/],
])('a download that %s is an error, and is not held against the build', async ([, fault, code, words]) => {
  const { ensure, fetched, warnings } = await twoBuilds({ serving: { faults: [fault] } });
  const options = { verify: () => true, retries: 0 };
  await expect(ensure(options)).rejects.toMatchObject({ code, message: expect.stringMatching(words) });
  expect({ fetched: fetched(), warnings }).toEqual({ fetched: ['cuda'], warnings: [] });
  expect((await ensure(options)).key).toBe(CUDA);
});

test('offline, a slower build that is installed is used if it works; a wrong checksum is still an error', async () => {
  const { ensure, builds, warnings } = await twoBuilds();
  await ensure({ probe: probeOf(null, []), verify: () => true });
  const offline = { fetch: () => Promise.reject(new Error('offline')), retries: 0 };
  const reason = expect.stringContaining('offline');
  expect(await ensure({ ...offline, verify: () => true })).toMatchObject({
    key: CPU,
    skipped: [{ key: CUDA, reason }],
  });
  expect(warnings).toEqual([{ code: 'BUILD_SKIPPED', message: reason }]);
  await expect(ensure({ ...offline, verify: () => false, retryFailed: true })).rejects.toThrow(/cuda: .*offline/);
  builds[CUDA].sha256 = '0'.repeat(64);
  await expect(ensure({ verify: () => true })).rejects.toMatchObject({ code: 'BUILD_VERIFICATION' });
});

test("an older installer's build that fails makes way for the pinned one", async () => {
  const { ensure, fetched, root } = await twoBuilds();
  mkdirSync(join(root, 'runtime'));
  writeFileSync(join(root, 'runtime', 'llama-server'), 'broken');
  await ensure({ probe: probeOf(null, []), verify: (executable) => readFileSync(executable, 'utf8') !== 'broken' });
  expect(fetched()).toEqual(['cpu']);
});

test('wrong digests all round are BUILD_VERIFICATION, and no pin for the platform is BUILD_UNAVAILABLE', async () => {
  const { ensure, builds } = await twoBuilds();
  for (const pin of Object.values(builds)) pin.sha256 = '0'.repeat(64);
  await expect(ensure()).rejects.toMatchObject({ code: 'BUILD_VERIFICATION' });
  await expect(ensure({ platform: 'win-x64' })).rejects.toMatchObject({ code: 'BUILD_UNAVAILABLE' });
});

describe.skipIf(process.platform === 'win32')('the default check', () => {
  test('accepts a CUDA build that lists a card, and not one that only starts', async () => {
    expect((await (await twoBuilds()).ensure()).key).toBe(CUDA);
    const { key, skipped } = await (await twoBuilds({ cuda: SEES_NONE })).ensure();
    expect(key).toBe(CPU);
    expect(skipped[0].reason).toMatch(/lists no CUDA device.*failed to initialize CUDA: no driver/);
  });

  test("names each build with the loader's message when none starts", async () => {
    const { ensure } = await twoBuilds({ cuda: 'kill -ILL $$', cpu: 'echo "GLIBC_2.38 not found" >&2; exit 1' });
    const message = expect.stringMatching(/linux-x64-cuda: .*SIGILL\n {2}linux-x64: .*status 1.*GLIBC_2.38 not found/);
    await expect(ensure()).rejects.toMatchObject({ code: 'BUILD_UNAVAILABLE', message });
  });

  test.for([
    ['vulkan', 'echo "  Vulkan0: NVIDIA L4"', null],
    ['vulkan', 'echo "  Vulkan0: llvmpipe (LLVM 15)"', expect.stringContaining('no Vulkan device')],
    ['cuda', 'echo "  Vulkan0: NVIDIA L4"', expect.stringContaining('no CUDA device')],
    ['cpu', 'printf "\\033[31mred\\001" >&2; exit 3', expect.stringMatching(/It said: red\ufffd$/)],
    ['cpu', 'exec sleep 100', expect.stringContaining('did not end within 200ms'), 200],
  ])('judges a %s build that does: %s', async ([accelerator, script, problem, launchTimeoutMs]) => {
    const executable = join(scratch(), 'llama-server');
    writeFileSync(executable, `#!/bin/sh\n${script}\n`, { mode: 0o755 });
    expect(await launchProblem(executable, accelerator, { launchTimeoutMs })).toEqual(problem);
  });

  test.for(['INT', 'TERM', 'HUP', 'KILL'])('does not hold a SIG%s from outside against the build', async (name) => {
    const mark = join(scratch(), 'mark');
    const cuda = `[ -e ${mark} ] || { : >${mark}; kill -${name} $$; }; ${SEES_CARD}`;
    const { ensure, fetched } = await twoBuilds({ cuda });
    await expect(ensure()).rejects.toThrow(`interrupted by SIG${name}`);
    expect((await ensure()).key).toBe(CUDA);
    expect(fetched()).toEqual(['cuda']);
  });

  test.for([
    'error while loading shared libraries: libgomp.so.1: cannot open shared object file',
    "/lib/libstdc++.so.6: version `GLIBCXX_3.4.32' not found",
    'Error loading shared library libgomp.so.1: No such file or directory',
  ])('checks a build again, without a download, after "%s"', async (complaint) => {
    const missing = join(scratch(), 'missing');
    writeFileSync(missing, complaint);
    const { ensure, fetched, root } = await twoBuilds({ cuda: `cat ${missing} && exit 127; ${SEES_CARD}` });
    const reason = expect.stringContaining('without a new download');
    for (const retryFailed of [false, false, true]) {
      expect(await ensure({ retryFailed })).toMatchObject({ key: CPU, skipped: [{ key: CUDA, reason }] });
    }
    expect(await findInstalled({ root, key: CUDA })).toBeNull();
    rmSync(missing);
    expect(await ensure()).toEqual({ key: CUDA, executable: join(root, 'runtime', CUDA, 'llama-server'), skipped: [] });
    expect(fetched()).toEqual(['cuda', 'cpu']);
    expect(readdirSync(join(root, 'runtime')).sort()).toEqual([CPU, CUDA, `${CUDA}.json`, `${CPU}.json`]);
  });

  test('is ended by an abort, which is not held against the build', async () => {
    const pidFile = join(scratch(), 'pid');
    const cuda = `[ -e ${pidFile} ] || { echo $$ >${pidFile}.new; mv ${pidFile}.new ${pidFile}; exec sleep 100; }`;
    const { ensure } = await twoBuilds({ cuda: `${cuda}; ${SEES_CARD}` });
    const controller = new AbortController();
    const call = ensure({ signal: controller.signal });
    await expect.poll(() => existsSync(pidFile)).toBe(true);
    controller.abort('enough');
    await expect(call).rejects.toBe('enough');
    await vi.waitFor(() => expect(() => process.kill(Number(readFileSync(pidFile)), 0)).toThrow('ESRCH'), 60_000);
    expect((await ensure()).key).toBe(CUDA);
  });
});
