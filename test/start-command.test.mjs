// A command that cannot be started is refused before it waits, and its text is published nowhere.
import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { inspect } from 'node:util';
import { describe, expect, onTestFinished, test } from 'vitest';
import { ModelCache } from '../dist/models/index.js';
import { host } from './leases/support/host.mjs';
import { vramkit } from './support/children.mjs';
import { scratch } from './support/scratch.mjs';

/** A host whose only card is taken, so that a request which joins the queue stays there. */
async function busyHost() {
  const made = await host();
  return { ...made, holder: await made.pool.acquire() };
}

test.for([
  ['TOKEN=hunter2', 'TOKEN=…'],
  ['TOKEN=abc/hunter2', 'TOKEN=…'],
  ['python train.py --key hunter2', 'python …'],
  ['./train\t--key\nhunter2', './train'],
])('run refuses %j at once, and keeps the secret out of its message, report and history', async ([command, shown]) => {
  await busyHost();
  const [report, history] = ['report.json', 'history.jsonl'].map((name) => join(scratch(), name));
  const { status, stderr } = await vramkit(['run', '--report', report, '--', command], {
    env: { VRAMKIT_HISTORY: history },
  }).ended;
  expect([status, stderr]).toEqual([127, expect.stringContaining(`cannot start "${shown}`)]);
  expect(stderr).toContain('give each argument by itself');
  const written = readFileSync(report, 'utf8');
  expect(JSON.parse(written)).toMatchObject({ label: null, outcome: 'not-started', status: 127 });
  expect(stderr + written).not.toContain('hunter2');
  expect(existsSync(history)).toBe(false);
});

test('pool.spawn refuses it at once, with an error that is safe to log', async () => {
  const { pool } = await busyHost();
  const error = await pool.spawn({}, 'serve --key hunter2').catch((thrown) => thrown);
  expect(error).toMatchObject({ code: 'SPAWN_FAILED', cause: { code: 'ENOENT' } });
  expect(inspect(error)).not.toContain('hunter2');
});

test('a model server that cannot start evicts no other model', async () => {
  const cache = new ModelCache({ pool: (await host()).pool });
  onTestFinished(() => cache.close());
  const unloaded = [];
  cache.define('warm', { vram: '20G', load: () => 'warm', unload: (model) => unloaded.push(model) });
  cache.define('typo', { vram: '20G', command: 'lama-server', args: () => [] });
  await cache.use('warm', () => {});
  await expect(cache.use('typo', () => {})).rejects.toMatchObject({ code: 'SPAWN_FAILED' });
  expect(unloaded).toEqual([]);
});

describe.runIf(process.platform !== 'win32')('a script', () => {
  const write = (path, text = '#!/bin/sh\nexit 7\n', mode = 0o755) => writeFileSync(path, text, { mode });
  async function statusOf(started) {
    const child = await started;
    await child.lease.ended;
    return child.exitCode;
  }

  test.for([
    ['permission denied', '#!/bin/sh\n', 0o644],
    ['its interpreter was not found', '#!/bin/sh\r\n', 0o755],
  ])('on PATH is refused at once: %s', async ([words, text, mode]) => {
    const { pool } = await busyHost();
    const folder = scratch();
    write(join(folder, 'job'), text, mode);
    await expect(pool.spawn({}, 'job', [], { env: { PATH: folder } })).rejects.toThrow(words);
  });

  test('that is named by a path may be built during the wait', async () => {
    const { pool, holder, waiters } = await busyHost();
    const cwd = scratch();
    const built = pool.spawn({ label: 'built' }, './built', [], { cwd });
    const never = pool.spawn({ label: 'never' }, './never', [], { cwd }).catch(({ code }) => code);
    await waiters().toEqual(['built', 'never']);
    write(join(cwd, 'built'));
    await holder.release();
    expect([await statusOf(built), await never]).toEqual([7, 'SPAWN_FAILED']);
  });

  test('is started wherever the system would find it', async () => {
    const { pool } = await host();
    const cwd = scratch();
    mkdirSync(join(cwd, 'a b=c'));
    write(join(cwd, 'a b=c/job'));
    write(join(cwd, 'job'), '', 0o644);
    for (const [command, args, options] of [
      ['a b=c/job', [], { cwd }],
      ['job', [], { cwd, env: { PATH: '.:a b=c' } }],
      ['sh', ['-c', 'exit 7'], { env: {} }],
      ['A=7; exit $A', [], { shell: true }],
    ])
      expect(await statusOf(pool.spawn({}, command, args, options)), command).toBe(7);
  });
});
