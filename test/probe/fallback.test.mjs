// Which source answers, and what is said when none does.
import { copyFileSync, mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { createProbe } from '../../dist/index.js';
import { nvmlSource } from '../../dist/probe/nvml/source.js';
import { driver } from '../native/support/driver.mjs';
import { ROOT } from '../support/children.mjs';
import { scratch } from '../support/scratch.mjs';
import { inChild, machine, smiOver } from './support/machines.mjs';
import { packageAround } from './support/package-copy.mjs';

const absent = (name) => join(scratch(), name);
const noDriver = () => ({ VRAMKIT_NVML_PATH: absent('nvml.so'), VRAMKIT_SMI_PATH: absent('nvidia-smi') });
const warning = (code, message) => ({ code, message: expect.stringMatching(message) });

/** The package as an install whose compile failed leaves it, with `addon` in the addon's place if given. */
function installedWithout(addon) {
  const addons = scratch();
  if (addon) writeFileSync(join(addons, 'vramkit.node'), addon);
  return `require(${JSON.stringify(packageAround(addons))})`;
}

test('with no driver the source is none, the warnings say why, and there is no CUDA', async () => {
  const source = `const { snapshot, snapshotSync, cudaVersion } = require('vramkit');
    return [await snapshot(), snapshotSync(), await cudaVersion()];`;
  const none = {
    source: 'none',
    simulated: false,
    driverVersion: null,
    cudaVersion: null,
    devices: [],
    warnings: [
      warning('NVML_UNAVAILABLE', /nvml\.so: not found\. Install the NVIDIA driver.*utility/),
      warning('SMI_UNAVAILABLE', /nvidia-smi: not found/),
    ],
  };
  expect(await inChild(source, noDriver())).toEqual([none, none, 0]);
});

test('require loads neither the addon nor a source', async () => {
  const files = await inChild(`Object.values(require('vramkit')); return Object.keys(require.cache);`);
  expect(files).toContain(join(ROOT, 'dist/probe/index.js'));
  expect(files.filter((file) => /\.node$|probe.(nvml|smi|simulator)/.test(file))).toEqual([]);
});

test('when NVML works, nvidia-smi is not needed', async () => {
  const probe = createProbe({ nvmlPath: driver(), smiPath: absent('nvidia-smi') });
  expect(await probe.snapshot()).toMatchObject({ source: 'nvml', warnings: [] });
});

test.for([
  ['is missing', () => absent('nvml.so'), /not found/],
  ['is no library', () => join(ROOT, 'package.json'), /invalid ELF header/],
  ['is another library', () => driver('nvmlInit_v2=somethingElse'), /a function is missing/],
  ['finds no driver', () => driver('START=9'), /not loaded \(code 9\)/],
  ['is of another version', () => driver('START=18'), /differ in version \(code 18\)\. Reboot/],
  ['is blocked', () => driver('START=17'), /blocks access/],
  ['fails unaccountably', () => driver('START=999'), /code 999/],
])('when NVML %s, nvidia-smi answers with a warning, unless NVML was forced', async ([, library, cause]) => {
  const paths = { nvmlPath: library(), smiPath: smiOver(machine('24G')) };
  const fallen = { source: 'nvidia-smi', devices: [{ index: 0 }], warnings: [warning('NVML_UNAVAILABLE', cause)] };
  expect(await createProbe(paths).snapshot()).toMatchObject(fallen);
  expect(createProbe(paths).snapshotSync()).toMatchObject(fallen);
  await expect(createProbe({ ...paths, source: 'nvml' }).snapshot()).rejects.toMatchObject({
    ...warning('SOURCE_UNAVAILABLE', cause),
    cause: { path: paths.nvmlPath },
  });
});

test('a forced nvidia-smi never falls to NVML', async () => {
  const source = `const { snapshot, cudaVersion } = require('vramkit');
    return [await snapshot().catch(({ code }) => code), await cudaVersion()];`;
  const env = { ...noDriver(), VRAMKIT_NVML_PATH: driver(), VRAMKIT_SOURCE: 'nvidia-smi' };
  expect(await inChild(source, env)).toEqual(['SOURCE_UNAVAILABLE', 0]);
});

test.for([
  ['no addon', undefined, /No native build was found/],
  ['a damaged addon', 'not a library', /vramkit\.node/],
])('with %s, nvidia-smi answers, and simulated cards are an error', async ([, addon, cause]) => {
  const vramkit = installedWithout(addon);
  const env = { VRAMKIT_SMI_PATH: smiOver(machine('24G')), VRAMKIT_STATE_DIR: scratch() };
  const snapshot = await inChild(`return ${vramkit}.snapshot()`, env);
  expect(snapshot).toMatchObject({ source: 'nvidia-smi', devices: [{ index: 0 }] });
  expect(snapshot.warnings).toEqual([warning('NVML_UNAVAILABLE', cause)]);
  expect(snapshot.warnings[0].message).toContain('npm rebuild vramkit');
  const failing = `return ${vramkit}.snapshot().catch(({ code }) => code)`;
  expect(await inChild(failing, { ...env, VRAMKIT_SIMULATE: '8G' })).toBe('SOURCE_UNAVAILABLE');
});

test('a library that loads and does not start gives way to the next, as under WSL2', () => {
  const candidates = [absent('nvml.so'), driver('START=9'), driver(), driver('OLD')];
  const { failures, found } = nvmlSource(candidates).readSync({ processes: false, telemetry: false }, 60_000);
  expect(failures).toMatchObject([
    { path: candidates[0], missing: true },
    { path: candidates[1], missing: false },
  ]);
  expect(found.path).toBe(candidates[2]);
});

test("NVML is found by its versioned name on the loader's path", async () => {
  const folder = scratch();
  copyFileSync(driver(), join(folder, 'libnvidia-ml.so.1'));
  const source = `return require('vramkit').snapshot()`;
  expect(await inChild(source, { LD_LIBRARY_PATH: folder })).toMatchObject({ devices: [{ name: 'Test card' }] });
});

test("the CUDA toolkit's stub is never started, even through a link, so its banner is not printed", async () => {
  const folder = scratch();
  mkdirSync(join(folder, 'stubs'));
  copyFileSync(driver('BANNER', 'START=9'), join(folder, 'stubs/libnvidia-ml.so'));
  symlinkSync('stubs/libnvidia-ml.so', join(folder, 'libnvidia-ml.so.1'));
  const env = { ...noDriver(), VRAMKIT_NVML_PATH: join(folder, 'libnvidia-ml.so.1') };
  const { warnings } = await inChild(`return require('vramkit').snapshot()`, env);
  expect(warnings[0]).toEqual(warning('NVML_UNAVAILABLE', /stub.*LD_LIBRARY_PATH/));
});

test('a driver that is installed later is found by the same probe', async () => {
  const nvmlPath = absent('nvml.so');
  const probe = createProbe({ nvmlPath, smiPath: absent('nvidia-smi') });
  expect((await probe.snapshot()).source).toBe('none');
  copyFileSync(driver(), nvmlPath);
  expect((await probe.snapshot()).source).toBe('nvml');
});

test('snapshot() follows the environment, and ignores CUDA_VISIBLE_DEVICES', async () => {
  const source = `const { snapshot } = require('vramkit');
    const count = () => snapshot().then(({ devices }) => devices.length, ({ message }) => message);
    const counts = [await count()];
    for (const change of [{ VRAMKIT_SIMULATE: '3x8G' }, { VRAMKIT_SOURCE: 'nvidia-smi' }, { VRAMKIT_SOURCE: 'smi' }]) {
      Object.assign(process.env, change);
      counts.push(await count());
    }
    return counts;`;
  expect(await inChild(source, { ...noDriver(), VRAMKIT_STATE_DIR: scratch(), CUDA_VISIBLE_DEVICES: '1' })).toEqual([
    0,
    3,
    expect.stringContaining('simulated cards have no nvidia-smi'),
    'VRAMKIT_SOURCE: expected one of auto, nvml, nvidia-smi, received "smi"',
  ]);
});
