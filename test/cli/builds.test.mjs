import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { scripted } from '../builds/support/archives.mjs';
import { contents, stallAt, standIn } from '../builds/support/github.mjs';
import { CLI, start, vramkit } from '../support/children.mjs';
import { needProgram } from '../support/programs.mjs';
import { scratch } from '../support/scratch.mjs';

const SERVER = scripted('echo "Available devices:"');

/** A project's folder in which `vramkit builds pin` has run. */
async function pinned() {
  const github = await standIn({ asMirror: true });
  github.release('b1', {
    'llama-b1-bin-ubuntu-x64.tar.gz': SERVER,
    'llama-b1-bin-ubuntu-cuda-12.0-x64.tar.gz': SERVER,
    'cudart-llama-b1-bin-ubuntu-cuda-12.0-x64.tar.gz': SERVER,
    'llama-b1-bin-ubuntu-cuda-99.0-x64.tar.gz': SERVER,
    'cudart-llama-b1-bin-ubuntu-cuda-99.0-x64.tar.gz': SERVER,
    'llama-b1-bin-macos-arm64.tar.gz': SERVER,
  });
  const cwd = scratch();
  const env = { GITHUB_TOKEN: 'secret', VRAMKIT_SIMULATE: '1x24G' };
  const builds = (...args) => vramkit(['builds', ...args, '--platform', 'linux-x64'], { cwd, env });
  const pin = await builds('pin', 'b1', '--api-url', github.apiUrl, '--allow-host', github.origin).ended;
  return { github, cwd, pin, builds, install: () => builds('install', '--allow-host', github.origin) };
}

test('pin writes the file and says what is in it', async () => {
  const { pin, cwd, github } = await pinned();
  const keys = ['linux-x64', 'linux-x64-cuda-12.0', 'linux-x64-cuda-99.0'];
  expect(pin.status).toBe(0);
  expect(pin.stdout.trim().split(/\n */)).toEqual(['Pinned 3 builds of b1 in llama-pins.json', ...keys]);
  expect(Object.keys(JSON.parse(readFileSync(join(cwd, 'llama-pins.json'))).builds)).toEqual(keys);
  expect(github.requests[0].headers.authorization).toBe('Bearer secret');
});

test('list shows the order with the reasons', async () => {
  const { builds } = await pinned();
  expect((await builds('list').ended).stdout.split('\n')).toEqual([
    'Builds for linux-x64, best first (simulated GPUs)',
    expect.stringMatching(/^ {2}- {2}linux-x64-cuda-99.0 {2}needs CUDA 99.0; the driver has CUDA \d/),
    '  1  linux-x64-cuda-12.0  b1, not installed',
    '  2  linux-x64            b1, not installed',
    '',
  ]);
});

test('a wrong pins file exits 1 and names the field; a wrong flag exits 2', async () => {
  const { builds, cwd } = await pinned();
  writeFileSync(join(cwd, 'llama-pins.json'), '{"builds": {"linux-x64": {}}}');
  const stderr = expect.stringContaining('builds.linux-x64.url: is missing [INVALID_PINS]');
  expect(await builds('install').ended).toMatchObject({ status: 1, stdout: '', stderr });
  expect((await builds('install', '--allow-host', 'a/b').ended).status).toBe(2);
});

test.for(['install', 'pin'])('%s names a stall time-out of 0 by its flag, and asks nobody', async (command) => {
  const github = await standIn({ asMirror: true });
  const api = command === 'pin' ? ['--api-url', github.apiUrl] : [];
  const ended = await vramkit(['builds', command, ...api, '--stall-timeout', '0'], { cwd: scratch() }).ended;
  expect(ended).toMatchObject({ status: 2, stderr: expect.stringContaining('--stall-timeout: expected a time') });
  expect(github.requests).toEqual([]);
});

describe.skipIf(process.platform === 'win32')('install', () => {
  test('prints the path alone, and says once why it stepped down', async () => {
    const { install, builds, cwd } = await pinned();
    const { status, stdout, stderr } = await install().ended;
    const executable = join(cwd, '.vramkit/runtime/linux-x64/llama-server');
    expect({ status, stdout }).toEqual({ status: 0, stdout: `${executable}\n` });
    expect(stderr.match(/skipping linux-x64-cuda-12.0: it starts but lists no CUDA device/g)).toHaveLength(1);
    expect(stderr).toContain('skipping linux-x64-cuda-99.0: needs CUDA 99.0');
    expect(stderr).toContain('simulated GPUs');
    expect(stderr).not.toContain('\x1b');
    expect(JSON.parse((await builds('list', '--json').ended).stdout).builds.slice(1)).toMatchObject([
      { executable: null, reason: expect.stringContaining('it failed before') },
      { executable, reason: null },
    ]);
  });

  test("calls an older installer's files an unknown release, until --reinstall gets the pinned one", async () => {
    const { install, builds, github, cwd } = await pinned();
    mkdirSync(join(cwd, '.vramkit/runtime'), { recursive: true });
    writeFileSync(join(cwd, '.vramkit/runtime/llama-server'), '#!/bin/sh\n', { mode: 0o755 });
    expect((await install().ended).stderr).toMatch(/unknown release. To get the pinned b1, run .* --reinstall/);
    expect((await builds('list').ended).stdout).toMatch(/linux-x64 +unknown release, installed/);
    const { stderr } = await builds('install', '--allow-host', github.origin, '--reinstall').ended;
    expect(stderr).toContain(`kept as ${join(cwd, '.vramkit/runtime/linux-x64.old-1')}`);
    expect((await builds('list').ended).stdout).toMatch(/linux-x64 +b1, installed/);
  });

  test.runIf(process.platform === 'linux')('draws a bar on a terminal, for a pin with no size too', async (context) => {
    const script = needProgram(context, 'script', "Debian's bsdutils");
    const { github, cwd } = await pinned();
    const builds = { 'linux-x64': { ...github.asset('unsized', SERVER), bytes: undefined } };
    writeFileSync(join(cwd, 'llama-pins.json'), JSON.stringify({ builds }));
    const command = `"$NODE" "$CLI" builds install --key linux-x64 --allow-host ${github.origin} >path`;
    const env = { NODE: process.execPath, CLI, TERM: 'xterm', NO_COLOR: '' };
    const { status, stdout: terminal } = await start(script, ['-qec', command, '/dev/null'], { cwd, env }).ended;
    expect({ status, terminal }).toEqual({ status: 0, terminal: expect.stringMatching(/█{30} 100%/) });
    expect(readFileSync(join(cwd, 'path'), 'utf8')).toBe(`${join(cwd, '.vramkit/runtime/linux-x64/llama-server')}\n`);
  });

  test('tidies up on Ctrl-C, and keeps what it has downloaded', async () => {
    const { install, github, cwd } = await pinned();
    github.asset('llama-b1-bin-ubuntu-cuda-12.0-x64.tar.gz', SERVER, { always: stallAt(20) });
    const child = install();
    await expect.poll(() => contents(join(cwd, '.vramkit')).join()).toContain('.part');
    child.kill('SIGINT');
    expect(await child.ended).toMatchObject({ signal: 'SIGINT', stdout: '' });
    expect(contents(join(cwd, '.vramkit'))).toEqual(['download-linux-x64-cuda-12.0', expect.stringMatching(/\.part$/)]);
  });
});
