import { cpSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { node, ROOT, start } from '../support/children.mjs';
import { scratch } from '../support/scratch.mjs';

const manifest = JSON.parse(readFileSync(join(ROOT, 'package.json'), 'utf8'));

/** A project that has vramkit and its dependencies, and none of its peers. */
function project() {
  const cwd = scratch();
  const modules = join(cwd, 'node_modules');
  const link = (name) => symlinkSync(join(ROOT, 'node_modules', name), join(modules, name), 'junction');
  for (const part of ['dist', 'package.json'])
    cpSync(join(ROOT, part), join(modules, 'vramkit', part), { recursive: true });
  symlinkSync(join(ROOT, 'build'), join(modules, 'vramkit/build'), 'junction');
  Object.keys(manifest.dependencies).forEach(link);
  const env = { VRAMKIT_SIMULATE: '8G', VRAMKIT_STATE_DIR: scratch(), NODE_PATH: undefined };
  return { modules, link, options: { cwd, env } };
}

const ADVICE = 'Run `npm install bullmq@6 ioredis`.';
const attempt = (source) => `try { ${source} } catch (error) { console.log(error.code, error.message) }`;

test('without bullmq all else works, and the subpath says what to install', async () => {
  const { modules, options } = project();
  const others = Object.keys(manifest.exports).filter((path) => path !== './bullmq');
  const loadAll = others.map((path) => `require('vramkit${path.slice(1)}');`).join('');
  const lease = `require('vramkit').GpuPool.create().then((pool) => pool.use({ vram: '1G' }, () => console.log('ran')))`;
  expect(await node(loadAll + lease, options).ended).toMatchObject({ status: 0, stdout: 'ran\n' });
  for (const word of ['--help', 'metrics']) {
    const command = start(process.execPath, [join(modules, 'vramkit/dist/cli/main.js'), word], options);
    expect(await command.ended).toMatchObject({ status: 0, stderr: '' });
  }

  const stdout = `MISSING_DEPENDENCY vramkit/bullmq needs the package bullmq, which is not installed. ${ADVICE}\n`;
  expect(await node(attempt(`require('vramkit/bullmq')`), options).ended).toMatchObject({ stdout });
  const imported = start(
    process.execPath,
    ['--input-type=module', '-e', `import { GpuQueue } from 'vramkit/bullmq'`],
    options,
  );
  expect(await imported.ended).toMatchObject({ status: 1, stderr: expect.stringContaining(ADVICE) });
});

test.for([
  ['4.18.2', ADVICE],
  ['5.57.0', 'Run `npm install bullmq@5` for the latest 5.'],
  ['7.0.0', ADVICE],
])('bullmq %s is refused when the subpath is loaded', async ([version, advice]) => {
  const { modules, options } = project();
  mkdirSync(join(modules, 'bullmq'));
  writeFileSync(join(modules, 'bullmq/index.js'), '');
  writeFileSync(join(modules, 'bullmq/package.json'), JSON.stringify({ version }));
  const { stdout } = await node(attempt(`require('vramkit/bullmq')`), options).ended;
  expect(stdout).toMatch(/^MISSING_DEPENDENCY vramkit.bullmq needs bullmq 6, or 5.58 or a later 5/);
  expect(stdout).toContain(`is ${version}. ${advice}`);
});

test('without ioredis the constructor says what to install', async () => {
  const { modules, link, options } = project();
  const bullmq = join(ROOT, 'node_modules/bullmq');
  const filter = (path) => !/dist[\\/]esm|\.map$/.test(path);
  cpSync(bullmq, join(modules, 'bullmq'), { recursive: true, filter });
  Object.keys(JSON.parse(readFileSync(join(bullmq, 'package.json'), 'utf8')).dependencies).forEach(link);
  const source = `new (require('vramkit/bullmq').GpuQueue)('jobs', { connection: { path: 'absent.sock' } })`;
  const { stdout } = await node(attempt(source), options).ended;
  expect(stdout).toBe(
    `MISSING_DEPENDENCY vramkit/bullmq needs the package ioredis, which is not installed. ${ADVICE}\n`,
  );
});
