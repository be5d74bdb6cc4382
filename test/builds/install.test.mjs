import { spawnSync } from 'node:child_process';
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, utimesSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { expect, test } from 'vitest';
import { findInstalled } from '../../lib/builds/index';
import { listBuilds } from '../../lib/builds/listing';
import { node, start } from '../support/children.mjs';
import { need } from '../support/programs.mjs';
import { noise, SERVER, sha256, tarGz } from './support/archives.mjs';
import { contents, send, status } from './support/github.mjs';
import { KEY, oneBuild } from './support/one-build.mjs';

const ARCHIVE = tarGz([SERVER, { path: 'old.so' }]);
const NEWER = tarGz([{ ...SERVER, content: 'newer' }]);
const offline = () => Promise.reject(new Error('offline'));
const pinsOf = (pin) => ({ builds: { [KEY]: pin } });

/** The source of a program that installs, with `more` among its options, and prints how it ended. */
const installer = (options, more = '') => `
  require('vramkit/builds').installBuild({ ...${JSON.stringify(options)}, ${more} })
    .then(({ executable }) => console.log(executable), (error) => console.log(error.code, error.message));`;

test('an installed build is found, works offline, and has a versioned record beside it', async () => {
  const { install, root, folder } = await oneBuild(ARCHIVE, { pin: { tag: 'b1' } });
  expect(await findInstalled({ root, key: KEY })).toBeNull();
  expect(existsSync(root)).toBe(false);
  const installed = await install();
  expect(await findInstalled({ root, key: KEY })).toEqual(installed);
  expect(await install({ fetch: offline })).toEqual(installed);
  expect(JSON.parse(readFileSync(`${folder}.json`))).toEqual({
    version: 1,
    tag: 'b1',
    sha256: [sha256(ARCHIVE)],
    files: [
      { name: 'llama-server', fingerprint: sha256(readFileSync(installed.executable)) },
      { name: 'old.so', fingerprint: expect.any(String) },
    ],
  });
});

test('a changed pin replaces the build, but only once the new one is whole', async () => {
  const { install, github, holds } = await oneBuild(ARCHIVE);
  const { executable } = await install();
  const pins = pinsOf(github.asset('newer.bin', NEWER, { faults: [status(404)] }));
  await expect(install({ pins })).rejects.toThrow('404');
  holds('llama-server', 'old.so');
  await install({ pins });
  holds('llama-server');
  expect(readFileSync(executable, 'utf8')).toBe('newer');
});

test.for([
  ['its record is damaged', (folder) => writeFileSync(`${folder}.json`, '{"vers')],
  ['its record is of another version', (folder) => writeFileSync(`${folder}.json`, '{"version": 2}')],
  ['its executable is gone', (folder) => rmSync(join(folder, 'llama-server'))],
])('a build is installed again when %s', async ([, damage]) => {
  const { install, github, folder } = await oneBuild(ARCHIVE);
  await install();
  damage(folder);
  await install({ onWarning() {} });
  expect(contents(folder)).toEqual(['llama-server', 'old.so']);
  expect(github.downloads()).toHaveLength(2);
});

test("an older installer's files move into the CPU key's folder, and count until the pin changes", async () => {
  const { install, github, holds, root, folder } = await oneBuild(ARCHIVE);
  mkdirSync(join(root, 'runtime'), { recursive: true });
  for (const name of ['llama-server.exe', 'ggml.dll']) writeFileSync(join(root, 'runtime', name), name);
  const moved = { key: KEY, executable: join(folder, 'llama-server.exe') };
  expect(await findInstalled({ root, key: `${KEY}-cuda` })).toBeNull();
  expect(await findInstalled({ root, key: KEY })).toEqual(moved);
  const codes = [];
  const onWarning = ({ code }) => codes.push(code);
  expect(await install({ fetch: offline, onWarning })).toEqual(moved);
  holds('llama-server.exe', 'ggml.dll');
  await install({ pins: pinsOf(github.asset('newer.bin', NEWER)), onWarning });
  expect(contents(folder)).toEqual(['llama-server']);
  expect(contents(`${folder}.old-1`)).toEqual(['ggml.dll', 'llama-server.exe']);
  expect(codes).toEqual(['BUILD_RELEASE_UNKNOWN', 'BUILD_KEPT_ASIDE']);
});

test("a platform key of the user's own installs, and takes an older installer's files", async () => {
  const { install, github, root } = await oneBuild(ARCHIVE);
  mkdirSync(join(root, 'runtime'), { recursive: true });
  writeFileSync(join(root, 'runtime/llama-server'), 'older');
  const pins = { builds: { 'test-x64-cuda': github.asset('own.bin', NEWER) } };
  for (const { key, executable } of [
    await install({ pins, key: 'test-x64-cuda' }),
    await findInstalled({ root, key: 'test-x64' }),
  ]) {
    expect(executable).toBe(join(root, 'runtime', key, 'llama-server'));
  }
  expect(readdirSync(join(root, 'runtime')).sort()).toEqual(['test-x64', 'test-x64-cuda', 'test-x64-cuda.json']);
});

test('a key that is not pinned, a key that is a path, and a root that is a file are refused', async () => {
  const { refuses, install, root } = await oneBuild(ARCHIVE);
  await refuses('BUILD_UNAVAILABLE', 'no build is pinned for win-x64. The pins have: linux-x64', { key: 'win-x64' });
  await expect(findInstalled({ root, key: '../x' })).rejects.toMatchObject({ code: 'INVALID_OPTION' });
  writeFileSync(root, '');
  await expect(install()).rejects.toMatchObject({ code: 'BUILD_UNAVAILABLE', cause: { code: 'ENOTDIR' } });
});

test('installers at once, in this process and in others, share one download', async () => {
  let answer;
  const always = (...exchange) => {
    answer = () => send(...exchange);
  };
  const { install, options, github, holds, folder } = await oneBuild(ARCHIVE, { asMirror: true, always });
  const first = install();
  await expect.poll(() => answer).toBeDefined();
  const second = install();
  const others = [0, 1].map(() => node(installer(options, 'onProgress: ({ phase }) => console.error(phase)')));
  await Promise.all(others.map((other) => other.says('wait')));
  answer();
  const executable = join(folder, 'llama-server');
  for (const call of [first, second]) expect(await call).toEqual({ key: KEY, executable });
  for (const other of others) expect((await other.ended).stdout.trim()).toBe(executable);
  holds('llama-server', 'old.so');
  expect(github.downloads()).toHaveLength(1);
});

test('installers that start in the same instant all end with the whole build', async () => {
  const { install, github, holds } = await oneBuild(ARCHIVE);
  await Promise.all(Array.from({ length: 8 }, () => install()));
  holds('llama-server', 'old.so');
  expect(github.downloads()).toHaveLength(1);
});

test("another host's installer is waited for until it has gone silent", async () => {
  const { install, holds, root } = await oneBuild(ARCHIVE);
  const claim = join(root, 'runtime', `.${KEY}~elsewhere-4194305-0`);
  mkdirSync(claim, { recursive: true });
  const controller = new AbortController();
  const onProgress = ({ phase }) => controller.abort(phase);
  await expect(install({ signal: controller.signal, onProgress })).rejects.toBe('wait');
  utimesSync(claim, 1, 1);
  await install();
  holds('llama-server', 'old.so');
});

test('an installer that was taken for dead, as under Ctrl-Z, still ends with the build', async () => {
  let answer;
  const hold = (...exchange) => {
    answer = () => send(...exchange);
  };
  const { install, holds, root } = await oneBuild(ARCHIVE, { faults: [hold] });
  const suspended = install();
  await expect.poll(() => answer).toBeDefined();
  const [claim] = readdirSync(join(root, 'runtime'));
  rmSync(join(root, 'runtime', claim), { recursive: true });
  const installed = await install();
  answer();
  expect(await suspended).toEqual(installed);
  holds('llama-server', 'old.so');
});

test('an install loads neither the addon nor the probe', async () => {
  const { options, holds } = await oneBuild(ARCHIVE, { asMirror: true });
  const report = `process.on('exit', () => console.error(Object.keys(require.cache).join('\\n')));`;
  const { stderr } = await node(report + installer(options)).ended;
  holds('llama-server', 'old.so');
  expect(stderr).toMatch(/builds.installer\.js/);
  expect(stderr).not.toMatch(/\.node$|node-gyp-build|probe.index\.js/m);
});

test('a kill mid-unpack leaves the earlier build whole, and the next install finishes offline', async () => {
  const { install, options, github, holds, root, folder } = await oneBuild(ARCHIVE, { asMirror: true });
  await install();
  const archives = [github.asset('newer.bin', NEWER), github.asset('cudart.bin', tarGz([{ path: 'cudart.so' }]))];
  const pins = pinsOf({ archives });
  const kill = `onProgress: (at) => at.phase === 'unpack' && at.asset === 'cudart.bin' && process.kill(process.pid, 9)`;
  await node(installer({ ...options, pins }, kill)).ended;
  expect(contents(root)).toContainEqual(expect.stringMatching(/~.*\/llama-server$/));
  expect(readdirSync(folder).sort()).toEqual(['llama-server', 'old.so']);
  await install({ pins, fetch: offline });
  holds('llama-server', 'cudart.so');
});

test.runIf(process.platform !== 'win32').for([0, 1, 2, 3, 4, 5])(
  "a kill before rename %i of a replacement neither passes the old build off as the new, nor loses the user's file",
  async (renames) => {
    const { install, options, github, root, folder } = await oneBuild(ARCHIVE, { asMirror: true });
    const { executable } = await install();
    writeFileSync(join(folder, 'model.gguf'), 'weights');
    const pins = pinsOf(github.asset('newer.bin', NEWER));
    const trap = `{
      const fs = require('node:fs/promises'), { rename } = fs;
      let left = ${renames};
      fs.rename = (...paths) => (left-- === 0 ? process.kill(process.pid, 9) : rename(...paths));
    }`;
    expect((await node(trap + installer({ ...options, pins })).ended).signal).toBe('SIGKILL');
    await install({ pins, onWarning() {} });
    const files = contents(root)
      .map((path) => basename(path))
      .filter((name) => !name.startsWith(KEY));
    expect(files.sort()).toEqual(['llama-server', 'model.gguf']);
    expect(readFileSync(executable, 'utf8')).toBe('newer');
  },
);

test.runIf(process.platform === 'linux').for([
  ['downloading', noise(3_000_000)],
  ['unpacking', Buffer.alloc(3_000_000)],
])('a disk that fills while %s is named, and left empty', async ([, content], context) => {
  const { options, root } = await oneBuild(tarGz([{ ...SERVER, content }]), { asMirror: true });
  mkdirSync(root);
  const mount = 'mount -t tmpfs -o size=1m tmpfs "$0"';
  const allowed = spawnSync('unshare', ['-rm', 'sh', '-c', mount, root]).status === 0;
  need(context, allowed, 'needs "unshare -rm" to mount a small tmpfs');
  const script = `${mount} && "$1" -e "$2" && find "$0" -mindepth 1 -not -name runtime >&2`;
  const ended = await start('unshare', ['-rm', 'sh', '-c', script, root, process.execPath, installer(options)]).ended;
  expect(ended).toMatchObject({ status: 0, stderr: '' });
  expect(ended.stdout).toMatch(/^BUILD_UNAVAILABLE .*ENOSPC.*The disk is full/);
});

test.each(['{"mine": true}', '{"version": 1, "name": "mine"}'])("%s in the record's place stays", async (json) => {
  const { install, root, folder } = await oneBuild(ARCHIVE);
  mkdirSync(join(root, 'runtime'), { recursive: true });
  writeFileSync(`${folder}.json`, json);
  await expect(install()).rejects.toMatchObject({
    code: 'BUILD_UNAVAILABLE',
    message: expect.stringContaining('Move it'),
  });
  expect(readFileSync(`${folder}.json`, 'utf8')).toBe(json);
});

test("the listing counts an older installer's files, and does not move them", async () => {
  const { options, root } = await oneBuild(ARCHIVE);
  const executable = join(root, 'runtime', 'llama-server');
  mkdirSync(join(root, 'runtime'), { recursive: true });
  writeFileSync(executable, 'older');
  const { builds } = await listBuilds({ pins: options.pins, root, platform: KEY, onWarning() {} });
  expect(builds).toMatchObject([{ key: KEY, executable, releaseUnknown: true }]);
  expect(contents(root)).toEqual(['runtime/llama-server']);
});
