// A program that esbuild has bundled: vramkit says to mark it external, and that works.
import { mkdirSync, readFileSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { build } from 'esbuild';
import { expect, test } from 'vitest';
import { ROOT, start } from './support/children.mjs';
import { scratch } from './support/scratch.mjs';

const { exports } = JSON.parse(readFileSync(join(ROOT, 'package.json'), 'utf8'));
const REMEDY = 'Mark it external (esbuild: --external:vramkit';
const LEASE = `import { GpuPool } from 'vramkit';
  import { allocate } from 'vramkit/testing';
  GpuPool.create({ scope: 'host' }).then((pool) => pool.use({ vram: '1G' }, () => { allocate('1G'); console.log('ran') }));`;

async function runBundled(contents, format, external = []) {
  const app = scratch();
  mkdirSync(join(app, 'node_modules'));
  symlinkSync(ROOT, join(app, 'node_modules/vramkit'), 'junction');
  const outfile = join(app, 'out', format === 'esm' ? 'app.mjs' : 'app.cjs');
  await build({ stdin: { contents, resolveDir: app }, bundle: true, platform: 'node', format, external, outfile });
  const env = { VRAMKIT_SIMULATE: '8G', VRAMKIT_STATE_DIR: scratch(), CUDA_VISIBLE_DEVICES: undefined };
  return start(process.execPath, [outfile], { cwd: app, env }).ended;
}

test.for(['cjs', 'esm'])('bundled as %s, it names the remedy, which works', async (format) => {
  const { status, stderr } = await runBundled(LEASE, format);
  expect([status, stderr]).toEqual([1, expect.stringContaining(REMEDY)]);
  expect(stderr).not.toContain('compiler');
  expect(await runBundled(LEASE, format, ['vramkit'])).toMatchObject({ status: 0, stdout: 'ran\n', stderr: '' });
});

test.for(Object.keys(exports).filter((path) => !path.endsWith('.json')))(
  'in an ESM bundle, the entry point %s names the remedy',
  async (path) => {
    const source = `import * as all from 'vramkit${path.slice(1)}'; console.log(all);`;
    expect((await runBundled(source, 'esm', ['bullmq'])).stderr).toContain(REMEDY);
  },
);
