// What a change of pin does to the build that is installed, and to the user's files beside it.
import { mkdirSync, readdirSync, readFileSync, renameSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { ensureBestBuild, installBuild } from '../../lib/builds/index';
import { scratch } from '../support/scratch.mjs';
import { scripted, tarGz } from './support/archives.mjs';
import { contents, probeOf, standIn, status } from './support/github.mjs';

const KEY = 'linux-x64-cuda';
const WORKS = 'echo "  CUDA0: card"';

/** A root with release b1 installed, and a CPU build that is pinned too. `pin` changes the CUDA build's pin to b2. */
async function installed() {
  const github = await standIn();
  const root = scratch();
  const first = tarGz([
    { path: 'llama-server', content: `#!/bin/sh\n${WORKS} # b1\n` },
    { path: 'libold.so.1', content: 'library' },
    { path: 'libold.so', link: 'libold.so.1' },
  ]);
  const builds = {
    'linux-x64': github.asset('cpu', scripted('true')),
    [KEY]: { tag: 'b1', ...github.asset('b1', first) },
  };
  const warnings = [];
  const onWarning = (warning) => warnings.push(warning);
  const options = {
    pins: { builds },
    root,
    platform: 'linux-x64',
    probe: probeOf(12040),
    fetch: github.fetch,
    onWarning,
  };
  const { executable } = await ensureBestBuild(options);
  return {
    root,
    warnings,
    folder: join(root, 'runtime', KEY),
    ensure: (more) => ensureBestBuild({ ...options, ...more }),
    install: () => installBuild({ ...options, key: KEY }),
    pin(script, serving) {
      builds[KEY] = { tag: 'b2', ...github.asset('b2', scripted(`${script} # b2`), serving) };
    },
    release: () => /# (b\d)/.exec(readFileSync(executable, 'utf8'))[1],
    fetched: () => github.downloads().map(({ name }) => name),
  };
}

describe.skipIf(process.platform === 'win32')('a change of pin', () => {
  test("removes what was unpacked, and leaves the user's files at their paths", async () => {
    const { ensure, pin, release, root, folder, warnings } = await installed();
    mkdirSync(join(folder, 'models'));
    for (const name of ['a.gguf', 'models/b.gguf', 'libold.so.1']) writeFileSync(join(folder, name), 'mine');
    pin(WORKS);
    await ensure();
    expect(release()).toBe('b2');
    expect(contents(folder)).toEqual(['a.gguf', 'libold.so.1', 'llama-server', 'models', 'models/b.gguf']);
    expect(readdirSync(join(root, 'runtime'))).toEqual([KEY, `${KEY}.json`]);
    expect(warnings).toEqual([]);
  });

  test('keeps a changed file aside if the new build has its name, and leaves that folder alone later', async () => {
    const { ensure, pin, folder, warnings } = await installed();
    for (const script of [WORKS, `${WORKS} again`]) {
      writeFileSync(join(folder, 'llama-server'), script);
      pin(script);
      await ensure();
    }
    const olds = [`${folder}.old-1`, `${folder}.old-2`];
    expect(olds.map(contents)).toEqual([['llama-server'], ['llama-server']]);
    expect(readFileSync(join(olds[0], 'llama-server'), 'utf8')).toBe(WORKS);
    expect(warnings).toEqual(olds.map((old) => ({ code: 'BUILD_KEPT_ASIDE', message: expect.stringContaining(old) })));
  });

  test("takes nothing out of a folder that a link in the build's place leads to", async () => {
    const { ensure, pin, folder } = await installed();
    const elsewhere = join(scratch(), 'build');
    renameSync(folder, elsewhere);
    symlinkSync(elsewhere, folder);
    pin(WORKS);
    await ensure();
    expect(contents(elsewhere)).toEqual(['libold.so', 'libold.so.1', 'llama-server']);
  });

  test.for([
    ['does not start', 'exit 1'],
    ['sees no card', 'true'],
    ['lacks a library', 'echo "GLIBC_2.38 not found"; exit 1'],
  ])('to a build that %s leaves the earlier one in use, and says so', async ([, script]) => {
    const { ensure, pin, release, fetched, warnings } = await installed();
    pin(script);
    for (const _ of ['at first', 'later']) {
      expect(await ensure()).toMatchObject({ key: KEY, skipped: [{ key: KEY }] });
      expect(warnings.splice(0)).toMatchObject([
        { code: 'BUILD_SKIPPED' },
        { code: 'BUILD_OUTDATED', message: expect.stringMatching(/\(b1\) is used, not the pinned b2/) },
      ]);
    }
    expect([release(), fetched()]).toEqual(['b1', ['b1', 'b2']]);
    pin(WORKS);
    await ensure();
    expect([release(), warnings]).toEqual(['b2', []]);
  });

  test('that cannot be fetched leaves the earlier build in use, unless a reinstall was asked for', async () => {
    const { ensure, pin, release, warnings } = await installed();
    pin(WORKS, { always: status(404) });
    expect(await ensure()).toMatchObject({ key: KEY, skipped: [{ reason: expect.stringContaining('404') }] });
    expect(warnings.map(({ code }) => code)).toEqual(['BUILD_SKIPPED', 'BUILD_OUTDATED']);
    await expect(ensure({ reinstall: true })).rejects.toThrow('404');
    expect(release()).toBe('b1');
  });

  test('by key is refused if only the earlier build works', async () => {
    const { install, pin, release, root } = await installed();
    pin('exit 1');
    await expect(install()).rejects.toThrow(/works and stays, because the pinned one fails its check/);
    expect(release()).toBe('b1');
    pin(WORKS);
    await install();
    expect(release()).toBe('b2');
    expect(readdirSync(join(root, 'runtime'))).toEqual([KEY, `${KEY}.json`]);
  });
});
