// Simulated cards from VRAMKIT_SIMULATE alone.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { GiB, holder, inChild } from '../probe/support/machines.mjs';
import { scratch } from '../support/scratch.mjs';

const PRELUDE = `const { snapshot, snapshotSync } = require('vramkit');
  const { allocate } = require('vramkit/testing');
  const used = () => snapshotSync().devices.map(({ memory }) => memory.usedBytes / ${GiB});
  const codeOf = async (work) => { try { await work(); } catch ({ code }) { return code; } };`;
const run = (source, env) => inChild(`${PRELUDE}\n${source}`, env);
const simulating = (cards) => ({ VRAMKIT_SIMULATE: cards, VRAMKIT_STATE_DIR: join(scratch(), 'state') });

test('processes with the same cards and state folder share a machine, however the cards are spelt', async () => {
  const env = simulating('2x24G');
  await holder(env, '3G', 1);
  const others = [{ VRAMKIT_SIMULATE: '24GiB, 24576M' }, { VRAMKIT_SIMULATE: '2x8G' }, simulating('2x24G')];
  expect(await Promise.all(others.map((other) => run('return used()', { ...env, ...other })))).toEqual([
    [0, 3],
    [0, 0],
    [0, 0],
  ]);
});

test('allocate() counts devices as CUDA_VISIBLE_DEVICES leaves them', async () => {
  const env = simulating('3x8G');
  const source = `allocate('1G'); allocate('2G', { device: 1 });
    return [used(), await codeOf(() => allocate('1G', { device: 2 }))];`;
  const uuid = await run('return snapshotSync().devices[2].uuid', env);
  for (const visible of ['2,0', `${uuid},0`]) {
    expect(await run(source, { ...env, CUDA_VISIBLE_DEVICES: visible })).toEqual([[2, 0, 1], 'NO_DEVICES']);
  }
});

test('cards are simulated only when asked for', async () => {
  const source = `return [(await snapshot()).simulated, await codeOf(() => allocate('1G'))]`;
  expect(await run(source, simulating(''))).toEqual([false, 'NO_DEVICES']);
  expect(await run('return codeOf(snapshot)', simulating('true'))).toBe('INVALID_OPTION');
});

test('a process that outlives the state folder joins the machine that takes its place', async () => {
  const source = `const before = allocate('1G');
    const seen = [used()];
    const clear = async () => {
      require('node:fs').rmSync(process.env.VRAMKIT_STATE_DIR, { recursive: true });
      await require('node:timers/promises').setTimeout(5);
    };
    await clear();
    seen.push(used());
    await clear();
    const other = require('node:child_process').spawn(process.execPath, ['-e',
      "require('vramkit/testing').allocate('4G'); console.log(); process.stdin.resume()"]);
    await require('node:events').once(other.stdout, 'data');
    seen.push(used());
    allocate('2G');
    before.free();
    seen.push(used());
    other.kill();
    return seen;`;
  expect(await run(source, simulating('8G'))).toEqual([[1], [0], [4], [6]]);
});

test('the cards work where the state folder does not', async () => {
  const file = join(scratch(), 'file');
  writeFileSync(file, '');
  const env = { VRAMKIT_SIMULATE: '8G', VRAMKIT_STATE_DIR: join(file, 'state'), TMPDIR: scratch() };
  expect(await run(`allocate('1G'); return used()`, env)).toEqual([1]);
});
