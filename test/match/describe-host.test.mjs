import { availableParallelism, hostname, totalmem } from 'node:os';
import { expect, test } from 'vitest';
import { describeHost, explainSkip, fits, preflight } from '../../dist/match/index.js';
import { node } from '../support/children.mjs';
import { GiB, invalidOption } from './fixtures.mjs';
import { machine, noDriver, noLedger } from './machines.mjs';

/** Runs the body of an async function in a process that sees these cards and their ledger, and gives its result. */
async function onHost(gpus, body, env) {
  const source = `
    const { GpuPool } = require('vramkit');
    const { describeHost } = require('vramkit/match');
    const { allocate } = require('vramkit/testing');
    (async () => { ${body} })().then((result) => console.log(JSON.stringify(result)));`;
  const ended = await node(source, { env: { ...gpus.env, CUDA_VISIBLE_DEVICES: undefined, ...env } }).ended;
  expect(ended).toMatchObject({ status: 0, stderr: '' });
  return JSON.parse(ended.stdout);
}

const vramOf = (host) =>
  [host.freeVramBytes, host.foreignVramBytes, host.totalVramBytes].map((bytes) => bytes && bytes / GiB);

test.each([
  // What is in use on each card; then the free, foreign and total GiB, and the highest tag.
  ['one idle card', '24G', [], [24, 0, 24], 'cuda-24gb'],
  ['two cards, never summed', '2x24G', [], [24, 0, 24], 'cuda-24gb'],
  ['two busy cards', '2x24G', ['20G', '6G'], [18, 6, 24], 'cuda-24gb'],
  ['a small card that is freer than the large one', '48G,8G', ['44G', '1G'], [7, 1, 48], 'cuda-48gb'],
  ['a full card', '8G', ['8G'], [0, 8, 8], 'cuda-8gb'],
  ['a MIG card, by slice', [{ memory: '80G', mig: ['10G', '20G'] }], [], [20, 0, 20], 'cuda-16gb'],
])('%s', async (_, cards, used, vram, tag) => {
  const gpus = machine(cards);
  for (const [device, size] of used.entries()) gpus.allocate(size, { device });
  const host = await onHost(gpus, 'return describeHost()');
  expect([host.gpu, vramOf(host), host.tags.at(-1)]).toEqual([true, vram, tag]);
});

test.each([
  ['0', true, [8, 0, 8], ['cuda-4gb', 'cuda-6gb', 'cuda-8gb']],
  ['-1', false, [0, 0, 0], []],
])('CUDA_VISIBLE_DEVICES=%s narrows the cards', async (CUDA_VISIBLE_DEVICES, gpu, vram, tags) => {
  const host = await onHost(machine('8G,24G'), 'return describeHost()', { CUDA_VISIBLE_DEVICES });
  expect([host.gpu, vramOf(host), host.tags]).toEqual([gpu, vram, tags]);
});

test('a reservation counts once, before and after it is allocated', async () => {
  const gpus = machine('24G');
  gpus.allocate('2G');
  const hosts = await onHost(
    gpus,
    `const pool = await GpuPool.create();
     const lease = await pool.acquire({ vram: '10G' });
     const hosts = [await describeHost()];
     const memory = allocate('4G');
     hosts.push(await describeHost());
     await lease.markAllocated();
     hosts.push(await describeHost());
     memory.free();
     await pool.close();
     return [...hosts, await describeHost()];`,
  );
  expect(hosts.map(vramOf)).toEqual([
    [12, 2, 24],
    [12, 2, 24],
    [18, 2, 24],
    [22, 2, 24],
  ]);
});

test.each(['22.5G', '24G'])('an idle card of %s takes a cuda-24gb job, and no larger tier', async (memory) => {
  const host = await describeHost({ probe: machine([{ memory, reserved: '450M' }]).probe });
  expect(fits({ requires: { gpu: true, tags: ['cuda-24gb'] } }, host)).toBe(true);
  expect(explainSkip({ requires: { tags: ['cuda-32gb'] } }, host)).toBe('tags');
});

test('a lost card does not keep the other from its tier', async () => {
  const host = await describeHost({ probe: machine('2x24G', { lostCards: [0] }).probe });
  expect(vramOf(host)).toEqual([24, 0, 24]);
  expect(fits({ requires: { tags: ['cuda-24gb'] } }, host)).toBe(true);
  expect(host.warnings).not.toEqual([]);
});

test('with no readable card a GPU job waits, and is not refused', async () => {
  const reading = await machine('24G').probe.snapshot();
  const devices = reading.devices.map((device) => ({ ...device, memory: null }));
  const host = await describeHost({ probe: { snapshot: async () => ({ ...reading, devices }) } });
  expect([host.gpu, vramOf(host), host.tags]).toEqual([true, [0, 0, null], []]);
  expect([explainSkip({ vram: '8G' }, host), preflight({ vram: '8G' }, [host])]).toEqual(['vram', null]);
});

test('with no driver it is a worker without a GPU, and says why', async () => {
  const host = await onHost(machine('24G'), 'return describeHost()', noDriver());
  expect([host.gpu, vramOf(host), host.tags]).toEqual([false, [0, 0, 0], []]);
  expect(host.warnings).not.toEqual([]);
});

test('a ledger that cannot be read is among the warnings', async () => {
  const { warnings } = await onHost(machine('24G'), 'return describeHost()', noLedger());
  expect(warnings).toEqual([{ code: 'LEDGER_UNAVAILABLE', message: expect.any(String) }]);
});

test("a probe's failure is passed on", async () => {
  const failure = new Error('no answer');
  await expect(describeHost({ probe: { snapshot: () => Promise.reject(failure) } })).rejects.toBe(failure);
});

test('the rest is this machine, in plain JSON', async () => {
  const host = await describeHost({ probe: machine('8G').probe });
  expect(host).toStrictEqual(JSON.parse(JSON.stringify(host)));
  expect(host).toMatchObject({ host: hostname(), arch: process.arch, os: process.platform, simulated: true });
  expect(host.freeRamBytes).toSatisfy((bytes) => bytes > 0 && bytes < totalmem());
  expect(host.idleCpus).toSatisfy((cpus) => cpus >= 0 && cpus <= host.totalCpus);
  expect(host.totalCpus).toBeLessThanOrEqual(availableParallelism());
  expect(host.totalRamBytes).toSatisfy((bytes) => bytes > host.freeRamBytes && bytes <= totalmem());
});

test("the caller's names are kept, and its tags follow the cards'", async () => {
  const names = { host: 'rack', aliases: ['big'], mountRoots: ['/data'] };
  const host = await describeHost({ ...names, tags: ['ffmpeg', 'cuda-4gb'], probe: machine('6G').probe });
  expect(host).toMatchObject({ ...names, tags: ['cuda-4gb', 'cuda-6gb', 'ffmpeg'] });
});

test.each([
  [{ host: '' }, 'options.host'],
  [{ tags: 'ffmpeg' }, 'options.tags'],
  [{ probe: {} }, 'options.probe'],
  [{ mountRoot: ['/data'] }, 'Did you mean "mountRoots"?'],
])('%j is refused', (options, words) => expect(describeHost(options)).rejects.toEqual(invalidOption(words)));
