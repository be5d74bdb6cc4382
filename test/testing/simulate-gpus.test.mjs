// What the faults look like in a snapshot is in test/probe/contract.test.mjs.
import { existsSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { expect, test } from 'vitest';
import { simulateGpus } from '../../dist/testing/index.js';
import { GiB, holder, inChild, MiB, machine } from '../probe/support/machines.mjs';
import { node } from '../support/children.mjs';

const devices = (gpus) => gpus.probe.snapshotSync().devices;
const usedGiB = (gpus) => devices(gpus).map(({ memory }) => memory.usedBytes / GiB);
const failure = (code, message = '') => expect.objectContaining({ code, message: expect.stringContaining(message) });

test.for([
  [undefined, [24, 24]],
  ['24G,8G', [24, 8]],
  [' 2 X 8 GiB , 1536m', [8, 8, 1.5]],
  ['128x1G', Array(128).fill(1)],
  [[{ memory: 4 * GiB }], [4]],
])('%j describes its cards, each with a UUID of its own', ([cards, sizes]) => {
  const found = devices(machine(cards));
  expect(found.map(({ memory }) => memory.totalBytes / GiB)).toEqual(sizes);
  expect(new Set(found.map(({ uuid }) => uuid)).size).toBe(sizes.length);
});

test.for([
  ...['', '24', '0x8G', '2x', '8G,', '129x1G', '99999999999x1G', 'yes'].map((text) => [text, 'such as 2x24G']),
  [[], '1 to 128'],
  [[{}], 'cards[0].memory'],
  [[{ memory: '8G', reserved: '8G' }], 'more than the reserve'],
  [[{ memory: '8G', mig: ['5G', '5G'] }], 'fit on the card'],
  [[{ memory: '80G', mig: Array(8).fill('1G') }], 'at most 7'],
  [[{ memory: '8G', unifed: true }], '"unified"'],
])('%j is refused', ([cards, message]) => {
  expect(() => simulateGpus(cards)).toThrow(failure('INVALID_OPTION', message));
});

test('a wrong fault is refused, and none of its companions is played', () => {
  const gpus = machine('24G');
  expect(() => gpus.setFaults({ driver: 'missing', lostCards: [1] })).toThrow(failure('INVALID_OPTION', 'lostCards'));
  expect(() => gpus.setFaults({ stuk: true })).toThrow(failure('INVALID_OPTION', '"stuck"'));
  expect(usedGiB(gpus)).toEqual([0]);
});

test('memory can be taken to the last byte that the reserve leaves, and is given back once', () => {
  const gpus = machine([{ memory: '8G', reserved: '1G' }]);
  const [first] = [gpus.allocate('3G'), gpus.allocate('4G')];
  expect(() => gpus.allocate(MiB)).toThrow(failure('OUT_OF_MEMORY', 'GPU 0 has no room for 1 MiB'));
  first.free();
  first.free();
  expect(devices(gpus)[0]).toMatchObject({ memory: { freeBytes: 3 * GiB }, processes: [{ usedBytes: 4 * GiB }] });
});

test('machines are apart, even when alike', () => {
  const [one, other] = [machine('8G'), machine('8G')];
  one.allocate('1G');
  expect([usedGiB(one), usedGiB(other)]).toEqual([[1], [0]]);
  expect(one.env.VRAMKIT_STATE_DIR).not.toBe(other.env.VRAMKIT_STATE_DIR);
});

test('a child with env sees the same machine, faults included', async () => {
  const gpus = machine([{ memory: '80G', mig: ['40G'] }, { memory: '8G' }], { unknownSizes: true });
  gpus.allocate('1G', { device: 1 });
  expect(await inChild(`return require('vramkit').snapshot()`, gpus.env)).toEqual(gpus.probe.snapshotSync());
});

test('of processes that race for a card, no more win than fit', async () => {
  const gpus = machine('10G');
  const source = `const { allocate } = require('vramkit/testing');
    allocate('1M').free();
    console.log('ready');
    process.stdin.on('data', () => {
      let won = 0;
      try { for (;;) { allocate('16M'); won++; } } catch ({ code }) { console.log(code, won); }
    });`;
  const racers = Array.from({ length: 4 }, () => node(source, { env: gpus.env }));
  for (const racer of racers) await racer.says(/ready/);
  for (const racer of racers) racer.stdin.write('go');
  for (const racer of racers) await racer.says(/OUT_OF_MEMORY \d+\n/);
  const wonBytes = racers.reduce((sum, { output }) => sum + /\d+/.exec(output.stdout)[0] * 16 * MiB, 0);
  expect(devices(gpus)[0].memory.usedBytes).toBe(wonBytes);
  // Those that reach for the last of it in the same instant may all be refused.
  expect(wonBytes).toBeGreaterThan(10 * GiB - racers.length * 16 * MiB);
});

test('a stopped process keeps its memory, and one that ends gives it back', async () => {
  const gpus = machine('8G');
  const [stopped, ending] = [await holder(gpus.env, '2G'), await holder(gpus.env, '5G')];
  stopped.kill('SIGSTOP');
  expect(() => gpus.allocate('6G')).toThrow(failure('OUT_OF_MEMORY'));
  ending.stdin.end();
  await ending.ended;
  gpus.allocate('6G');
  expect(usedGiB(gpus)).toEqual([8]);
});

test("with returnLagMs, a dead process's memory stays in use after it is unlisted", async () => {
  const gpus = machine('8G', { returnLagMs: 3_600_000 });
  (await holder(gpus.env, '5G')).kill('SIGKILL');
  await expect.poll(() => devices(gpus)[0].processes).toEqual([]);
  expect(usedGiB(gpus)).toEqual([5]);
  expect(() => gpus.allocate('4G')).toThrow(failure('OUT_OF_MEMORY'));
  gpus.setFaults({ returnLagMs: 1 });
  await expect.poll(() => usedGiB(gpus)).toEqual([0]);
});

test('with delayMs, every call takes at least that long', () => {
  const gpus = machine('3x8G');
  devices(gpus);
  gpus.setFaults({ delayMs: 30 });
  const start = performance.now();
  gpus.probe.snapshotSync({ processes: false });
  expect(performance.now() - start).toBeGreaterThanOrEqual(90);
});

test('a slice runs out by itself, and a card with MIG on means its first slice', () => {
  const gpus = machine([{ memory: '80G', mig: ['10G', '40G'] }]);
  gpus.allocate('10G');
  expect(() => gpus.allocate('1G')).toThrow(failure('OUT_OF_MEMORY', "GPU 0's slice"));
  gpus.allocate('30G', { device: devices(gpus)[0].migDevices[1].uuid });
  expect(devices(gpus)[0].migDevices.map(({ memory }) => memory.freeBytes / GiB)).toEqual([0, 10]);
});

test('nothing can be taken on a card that is lost or not there', () => {
  const gpus = machine([{ memory: '8G' }, { memory: '8G', mig: ['4G'] }], { lostCards: [0, 1] });
  for (const device of [0, 1, 2, 'GPU-none'])
    expect(() => gpus.allocate('1G', { device })).toThrow(failure('NO_DEVICES'));
});

test('close() removes the machine, and may be called twice', () => {
  const gpus = simulateGpus('8G');
  const allocation = gpus.allocate('1G');
  gpus.close();
  gpus.close();
  allocation.free();
  expect(existsSync(dirname(gpus.env.VRAMKIT_SIMULATE_FILE))).toBe(false);
  expect(() => gpus.allocate('1G')).toThrow(failure('NO_DEVICES', 'closed'));
  expect(() => devices(gpus)).toThrow(failure('SOURCE_UNAVAILABLE', 'simulated machine'));
});

test('a damaged machine is an error that names its file', async () => {
  const { env } = machine('8G');
  writeFileSync(env.VRAMKIT_SIMULATE_FILE, 'no');
  const source = `const failed = ({ code, message }) => ({ code, message });
    const allocating = async () => require('vramkit/testing').allocate('1G');
    return [await require('vramkit').snapshot().catch(failed), await allocating().catch(failed)];`;
  expect(await inChild(source, env)).toEqual([
    failure('SOURCE_UNAVAILABLE', env.VRAMKIT_SIMULATE_FILE),
    failure('NO_DEVICES', env.VRAMKIT_SIMULATE_FILE),
  ]);
});
