// What may be packed. The prebuilds here are empty files: only their presence and their stamps count.
import { appendFileSync, mkdirSync, readdirSync, rmSync, utimesSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { sourcesDigest, TARGETS } from '../../scripts/prebuilds/targets.mjs';
import { start } from '../support/children.mjs';
import { scratch } from '../support/scratch.mjs';
import { workshop } from './support/npm.mjs';
import { copyProject } from './support/project.mjs';

const { npm } = await workshop();

function project(names = Object.keys(TARGETS)) {
  const cwd = copyProject(scratch(), ['node_modules']);
  for (const name of names) {
    const folder = join(cwd, 'prebuilds', name);
    mkdirSync(folder);
    for (const file of TARGETS[name].files) writeFileSync(join(folder, file), '');
    writeFileSync(join(folder, 'sources.sha256'), sourcesDigest());
  }
  return cwd;
}

const script = (cwd, args, env) => start(process.execPath, args, { cwd, env }).ended;

async function expectRefusal(cwd, args, message) {
  const { status, output } = await npm(cwd, args);
  expect([status, output]).toEqual([1, expect.stringContaining(`Not packed: ${message}`)]);
  expect(readdirSync(cwd).filter((name) => name.endsWith('.tgz'))).toEqual([]);
}

describe.runIf(process.platform === 'linux')('packing', () => {
  test.for([[['run', 'pack:release']], [['publish', '--dry-run']]])('npm %j refuses a missing prebuild', ([args]) =>
    expectRefusal(project(['linux-x64']), args, 'no prebuilds for linux-arm64, win32-x64'),
  );

  test.for([
    ['native/simulator/layout.h', ['run', 'pack:release']],
    ['binding.gyp', ['pack']],
  ])('after a change to %s, npm %j refuses them as stale', async ([file, args]) => {
    const cwd = project();
    appendFileSync(join(cwd, file), '\n');
    await expectRefusal(cwd, args, 'stale prebuilds for linux-x64, linux-arm64, win32-x64');
  });

  test('a prebuild without its simulator is refused', async () => {
    const cwd = project();
    rmSync(join(cwd, 'prebuilds/win32-x64/vramkit_simulator.dll'));
    await expectRefusal(cwd, ['pack'], 'stale prebuilds for win32-x64.');
  });

  test("a source's time does not count", async () => {
    const cwd = project();
    utimesSync(join(cwd, 'binding.gyp'), new Date(2100, 0), new Date(2100, 0));
    expect(await script(cwd, ['scripts/check-pack.mjs', '--release'])).toMatchObject({ status: 0, stderr: '' });
  });

  test('outside a release, missing prebuilds are only remarked on', async () => {
    const { status, stderr } = await script(project([]), ['scripts/check-pack.mjs']);
    expect([status, stderr]).toEqual([0, expect.stringContaining('compiles the addon there')]);
  });

  test('npm run prebuilds names a missing compiler, and the targets that there are', async () => {
    const cwd = project([]);
    expect(await script(cwd, ['scripts/prebuilds/make.mjs'], { PATH: scratch() })).toMatchObject({
      status: 1,
      stderr: expect.stringContaining('with zig 0.15'),
    });
    expect(await script(cwd, ['scripts/prebuilds/make.mjs', 'darwin-arm64'])).toMatchObject({
      status: 1,
      stderr: expect.stringContaining('Choose from linux-x64, linux-arm64, win32-x64'),
    });
  });

  test('a clone without its development packages installs, and does not pack', async () => {
    const cwd = copyProject(scratch());
    expect(await script(cwd, ['scripts/prepare.mjs'])).toMatchObject({
      status: 0,
      stderr: expect.stringContaining('not built'),
    });
    await expectRefusal(cwd, ['pack'], 'dist/ cannot be built');
  });
});
