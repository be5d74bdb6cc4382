// Keeps the logic of `npm run test:gpu` working. No card takes part, so this says nothing about one.
import { mkdirSync, symlinkSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { beforeAll, describe, expect, test, vi } from 'vitest';
import { native } from '../../dist/native.js';
import { simulateGpus } from '../../dist/testing/index.js';
import { compile } from '../probe/support/compile.mjs';
import { simulatedSmi } from '../probe/support/simulated-smi.mjs';
import { ROOT, start } from '../support/children.mjs';
import { scratch } from '../support/scratch.mjs';
import { checkCard } from './checks.mjs';

describe.runIf(process.platform === 'linux')('on simulated cards, with stand-ins for CUDA and nvidia-smi', () => {
  beforeAll(() => {
    const gpus = simulateGpus([{ memory: '4G' }, { memory: '8G', reserved: '300M' }], { returnLagMs: 500 });
    const { simulator } = native();
    const flags = ['-std=c++17', '-shared', '-fPIC', simulator, `-Wl,-rpath,${dirname(simulator)}`];
    const libraries = join(dirname(gpus.env.VRAMKIT_SIMULATE_FILE), 'lib');
    mkdirSync(libraries);
    symlinkSync(
      compile(new URL('support/simulated-libcuda.cc', import.meta.url), flags),
      join(libraries, 'libcuda.so.1'),
    );
    const env = {
      ...gpus.env,
      VRAMKIT_SMI_PATH: simulatedSmi(),
      LD_LIBRARY_PATH: libraries,
      CUDA_VISIBLE_DEVICES: undefined,
    };
    for (const [name, value] of Object.entries(env)) vi.stubEnv(name, value);
    return () => {
      vi.unstubAllEnvs();
      gpus.close();
    };
  });

  checkCard({ soakMs: 6000 });
});

test.for([
  ['no card', '', 'no card was found'],
  ['simulated cards', '24G', 'these are simulated'],
])('with %s, test:gpu says so and fails', async ([, cards, why]) => {
  const absent = join(scratch(), 'absent');
  const env = {
    VRAMKIT_SIMULATE: cards,
    VRAMKIT_NVML_PATH: absent,
    VRAMKIT_SMI_PATH: absent,
    VRAMKIT_STATE_DIR: scratch(),
  };
  const args = [join(ROOT, 'node_modules/vitest/vitest.mjs'), 'run', '--config', 'test/gpu/vitest.config.mjs'];
  const { status, stderr } = await start(process.execPath, args, { env }).ended;
  expect(stderr).toContain(`test:gpu needs Linux and a real NVIDIA card, but ${why}`);
  expect(status).toBe(1);
});
