import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { preferredBuilds } from '../../lib/builds/index';
import { describeObstacle, rankBuilds } from '../../lib/builds/order';
import { loadPins } from '../../lib/builds/pins';
import { scratch } from '../support/scratch.mjs';
import { probeOf } from './support/github.mjs';

const ARCHIVE = { url: 'https://github.com/a.zip', sha256: '0'.repeat(64) };
const pinsOf = (builds) => ({
  builds: Object.fromEntries(Object.entries(builds).map(([key, pin]) => [key, { ...ARCHIVE, ...pin }])),
});
const ALL = pinsOf({
  'win-x64': {},
  'win-x64-radeon': { accelerator: 'hip' },
  'win-x64-vulkan': { accelerator: 'vulkan' },
  'win-x64-old': { accelerator: 'cuda', requires_cuda: 12040 },
  'win-x64-new': { accelerator: 'cuda', requires_cuda: 13000 },
});
const MACHINE = { cudaVersion: 13000, computeCapabilities: [8.9], probeError: null, vulkanLoader: true };

test.for([
  [{}, 'new old vulkan cpu', 'radeon', 'vramkit cannot check the accelerator "hip"'],
  [{ computeCapabilities: [7.5] }, 'new old vulkan cpu'],
  [{ computeCapabilities: [null] }, 'new old vulkan cpu'],
  [{ computeCapabilities: [6.1, 8.9] }, 'old new vulkan cpu'],
  [{ computeCapabilities: [6.1] }, 'old vulkan cpu', 'new', 'needs compute capability 7.5; the card has 6.1'],
  [{ computeCapabilities: [3.5] }, 'vulkan cpu', 'old', 'needs compute capability 5.0; the card has 3.5'],
  [{ cudaVersion: 12040 }, 'old vulkan cpu', 'new', 'needs CUDA 13.0; the driver has CUDA 12.4'],
  [{ cudaVersion: 12030 }, 'vulkan cpu', 'old', 'needs CUDA 12.4; the driver has CUDA 12.3'],
  [{ cudaVersion: 0 }, 'vulkan cpu', 'new', 'no CUDA driver'],
  [{ computeCapabilities: [] }, 'vulkan cpu', 'new', 'shows no card'],
  [{ probeError: 'stuck' }, 'vulkan cpu', 'old', 'could not be asked: stuck'],
  [{ vulkanLoader: false }, 'new old cpu', 'vulkan', 'no Vulkan loader'],
])('on %j the order is %s', async ([change, order, passedOver, reason]) => {
  const ranked = rankBuilds(await loadPins(ALL), { ...MACHINE, ...change });
  const suffix = ({ build }) => build.key.slice('win-x64-'.length) || 'cpu';
  expect(ranked.filter(({ obstacle }) => !obstacle).map(suffix)).toEqual(order.split(' '));
  if (reason) expect(describeObstacle(ranked.find((entry) => suffix(entry) === passedOver).obstacle)).toContain(reason);
});

const platform = 'win-x64';
const PAIR = pinsOf({ 'win-x64': {}, 'win-x64-cuda': {}, 'win-arm64-cuda': {}, 'linux-x64': {} });

test("a CUDA build with no requires_cuda takes any driver, and other platforms' builds are left out", async () => {
  expect(await preferredBuilds({ pins: PAIR, platform, probe: probeOf(11000) })).toEqual(['win-x64-cuda', 'win-x64']);
  expect(await preferredBuilds({ pins: PAIR, platform, probe: probeOf(null, []) })).toEqual(['win-x64']);
  expect(await preferredBuilds({ pins: PAIR, platform: 'macos-x64' })).toEqual([]);
});

test.for(['test-x64', 'windows-amd64', 'linux-x86_64', 'linux-x64-musl', 'jetson', 'my-lab-box'])(
  'a pins file may have the platform %s',
  async (own) => {
    const pins = pinsOf({
      [own]: {},
      [`${own}-cuda`]: {},
      [`${own}-cuda-13`]: { requires_cuda: 13000 },
      'win-x64': {},
    });
    expect(await preferredBuilds({ pins, platform: own, probe: probeOf(12040) })).toEqual([`${own}-cuda`, own]);
    expect(await preferredBuilds({ pins, platform })).toEqual(['win-x64']);
  },
);

test('a probe that fails means no CUDA', async () => {
  const probe = { snapshot: () => Promise.reject(new Error('stuck')) };
  expect(await preferredBuilds({ pins: PAIR, platform, probe })).toEqual(['win-x64']);
});

test('with no accelerated build pinned, the GPU is not probed', async () => {
  const probe = { snapshot: vi.fn() };
  expect(await preferredBuilds({ pins: PAIR, platform: 'linux-x64', probe })).toEqual(['linux-x64']);
  expect(probe.snapshot).not.toHaveBeenCalled();
});

test('an abort does not wait for the probe', async () => {
  const controller = new AbortController();
  const probe = { snapshot: () => new Promise(() => controller.abort('enough')) };
  await expect(preferredBuilds({ pins: PAIR, platform, probe, signal: controller.signal })).rejects.toBe('enough');
});

test.runIf(process.platform === 'linux')('the Vulkan loader is found on the library path', async () => {
  const folder = scratch();
  writeFileSync(join(folder, 'libvulkan.so.1'), '');
  vi.stubEnv('LD_LIBRARY_PATH', folder);
  onTestFinished(() => vi.unstubAllEnvs());
  const key = `linux-${process.arch}`;
  const pins = pinsOf({ [key]: {}, [`${key}-vulkan`]: {} });
  expect(await preferredBuilds({ pins, probe: probeOf(null, []) })).toEqual([`${key}-vulkan`, key]);
});

test('an unknown option is refused, naming the nearest', async () => {
  await expect(preferredBuilds({ pins: PAIR, platfrom: platform })).rejects.toThrow('Did you mean "platform"');
});
