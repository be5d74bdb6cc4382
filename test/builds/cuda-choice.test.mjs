// From a release's assets, through `builds pin`, to the order on real kinds of machine.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterEach, expect, test, vi } from 'vitest';
import { codeFor } from '../../lib/builds/cuda-code';
import { ensureBestBuild, preferredBuilds } from '../../lib/builds/index';
import { listBuilds } from '../../lib/builds/listing';
import { pinRelease } from '../../lib/builds/release/pin';
import { scratch } from '../support/scratch.mjs';
import { scripted } from './support/archives.mjs';
import { probeOf, standIn } from './support/github.mjs';

afterEach(() => vi.unstubAllEnvs());

async function pinned(tag = 'b11669') {
  const names = [
    ...['12.4', '13.4'].flatMap((cuda) => [
      `llama-${tag}-bin-win-cuda-${cuda}-x64.zip`,
      `cudart-llama-bin-win-cuda-${cuda}-x64.zip`,
    ]),
    ...['12.8-x64', '13.4-x64', '13.4-arm64'].flatMap((kind) =>
      ['', 'cudart-'].map((runtime) => `${runtime}llama-${tag}-bin-ubuntu-cuda-${kind}.tar.gz`),
    ),
  ];
  const github = await standIn();
  github.release(tag, Object.fromEntries(names.map((name) => [name, scripted('true')])));
  const pins = join(scratch(), 'pins.json');
  await pinRelease({ file: pins, tag, fetch: github.fetch });
  return { pins, fetch: github.fetch, root: scratch() };
}

const toolkits = async (options) => (await preferredBuilds(options)).map((key) => key.split('-').at(-1)).join(' ');

test.for([
  ['a DGX Spark on driver 580', 'linux-arm64', 13000, ['12.1'], '13.4'],
  ['an RTX 4090 on CUDA 12.4', 'linux-x64', 12040, ['8.9'], '12.8'],
  ['an RTX 4090 on a driver that cannot unpack compressed code', 'linux-x64', 12020, ['8.9'], ''],
  ['an RTX 3090 on Windows and CUDA 12.2', 'win-x64', 12020, ['8.6'], '12.4'],
  ['an RTX 3090 on CUDA 11.8', 'win-x64', 11080, ['8.6'], ''],
  ['an RTX 5090 on Windows and CUDA 13.0', 'win-x64', 13000, ['12.0'], '13.4 12.4'],
  ['an RTX 5090 on Windows and CUDA 12.9, which has only PTX to run', 'win-x64', 12090, ['12.0'], '12.4'],
  ['an H100 on CUDA 13.0', 'linux-x64', 13000, ['9.0'], '12.8'],
  ['an H100 on CUDA 13.4', 'linux-x64', 13040, ['9.0'], '13.4 12.8'],
  ['an A100 on CUDA 12.4', 'linux-x64', 12040, ['8.0'], ''],
  ['a Jetson Orin on CUDA 13.0', 'linux-arm64', 13000, ['8.7'], ''],
  ['a GTX 1080 on CUDA 13.0', 'linux-x64', 13000, ['6.1'], '12.8'],
  ['an RTX 4090 beside a T4 on CUDA 13.0', 'linux-x64', 13000, ['8.9', '7.5'], '12.8 13.4'],
  ['a card that does not say what it is', 'linux-x64', 13000, [null], '12.8'],
])('%s', async ([, platform, cuda, cards, order]) => {
  const { pins } = await pinned();
  expect(await toolkits({ pins, platform, probe: probeOf(cuda, cards) })).toBe(order);
});

test("requires_cuda stays the toolkit's version, and is all that an old release's pin has", async () => {
  const pinOf = async (tag) => JSON.parse(readFileSync((await pinned(tag)).pins)).builds['win-x64-cuda-13.4'];
  expect(await pinOf('b11669')).toMatchObject({ requires_cuda: 13040, machine_code_requires_cuda: 13000 });
  expect(Object.keys(await pinOf('b7400'))).toEqual(['tag', 'accelerator', 'requires_cuda', 'archives']);
});

test('machine code goes before a newer build that has only PTX, and a card with neither is named', async () => {
  const archive = { url: 'https://github.com/a.zip', sha256: '0'.repeat(64) };
  const builds = {
    'win-x64-12': { ...archive, requires_cuda: 12080, cuda_architectures: ['90-real'] },
    'win-x64-13': { ...archive, requires_cuda: 13000, cuda_architectures: ['80-virtual'] },
  };
  const on = (card) => ({ pins: { builds }, platform: 'win-x64', root: scratch(), probe: probeOf(13000, [card]) });
  expect(await toolkits(on('9.0'))).toBe('12 13');
  expect((await listBuilds(on('12.0'))).builds[0].reason).toBe('has no code for a card of compute capability 12.0');
});

test.for([
  [8.6, '80-real', 'machine'],
  [8.0, '86', 'none'],
  [9.0, '86-real', 'none'],
  [9.0, '86', 'ptx'],
  [12.1, '120a', 'none'],
  [12.1, '120f-real', 'machine'],
  [12.0, '100f', 'none'],
])('a card of %d finds in %s: %s', ([card, architecture, code]) => {
  expect(codeFor(card, [architecture])).toBe(code);
});

const MIXED = [
  { index: 0, uuid: 'GPU-aaaa', computeCapability: '6.1', migDevices: [] },
  { index: 1, uuid: 'GPU-bbbb', computeCapability: '12.0', migDevices: [{ index: 0, uuid: 'MIG-cccc' }] },
];
const mixed = { snapshot: async () => ({ cudaVersion: 13000, devices: MIXED }) };

test.for([
  [undefined, '12.4 13.4', []],
  ['GPU-bb', '13.4 12.4', []],
  ['MIG-cccc', '13.4 12.4', []],
  ['GPU-aaaa', '12.4', []],
  ['1', '13.4 12.4', ['AMBIGUOUS_INDICES']],
  ['1,0', '12.4 13.4', []],
  ['', '', []],
  ['-1', '', []],
])('CUDA_VISIBLE_DEVICES=%s gives "%s"', async ([visible, order, codes]) => {
  vi.stubEnv('CUDA_VISIBLE_DEVICES', visible).stubEnv('CUDA_DEVICE_ORDER', undefined);
  const warned = [];
  const options = {
    ...(await pinned()),
    platform: 'win-x64',
    probe: mixed,
    onWarning: ({ code }) => warned.push(code),
  };
  expect([await toolkits(options), warned]).toEqual([order, codes]);
  if (!order) expect((await listBuilds(options)).builds[0].reason).toBe('CUDA_VISIBLE_DEVICES leaves no card');
});

test('a build that runs on only some of the cards comes with a warning', async () => {
  const onWarning = vi.fn();
  const machine = { platform: 'linux-x64', probe: probeOf(12040, ['8.9', '7.5']) };
  const { key } = await ensureBestBuild({ ...(await pinned()), ...machine, verify: () => true, onWarning });
  expect(key).toBe('linux-x64-cuda-12.8');
  expect(onWarning.mock.calls).toEqual([
    [{ code: 'CARD_UNSUPPORTED', message: expect.stringMatching(/capability 7.5 .needs CUDA 12.8.*Hide that card/) }],
  ]);
});
