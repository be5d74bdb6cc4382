import { symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { driver } from '../native/support/driver.mjs';
import { compile } from '../probe/support/compile.mjs';
import { machine } from '../probe/support/machines.mjs';
import { vramkit } from '../support/children.mjs';
import { scratch } from '../support/scratch.mjs';
import { kernelDriver } from './support/programs.mjs';

/** A host whose NVML, CUDA and kernel driver are stand-ins that pass for real. */
function hostWith({ nvml = [], cuda = [] } = {}) {
  const folder = scratch();
  const library = compile(new URL('support/libcuda.c', import.meta.url), ['-shared', '-fPIC', ...cuda]);
  symlinkSync(library, join(folder, 'libcuda.so.1'));
  const paths = { VRAMKIT_NVML_PATH: driver(...nvml), LD_LIBRARY_PATH: folder, LD_PRELOAD: kernelDriver() };
  return { ...paths, VRAMKIT_SIMULATE: '', VRAMKIT_SOURCE: 'nvml', VRAMKIT_STATE_DIR: scratch() };
}

describe.runIf(process.platform === 'linux')('what `doctor` says of limits and the guard', () => {
  const busy = () => {
    const gpus = machine('4G');
    gpus.allocate('3500M');
    return gpus.env;
  };

  test.for([
    ['through CUDA', hostWith, 'ok', /counted 550 MiB, and refused/],
    ['on simulated cards', () => machine('24G').env, 'ok', /counted 32 MiB, and refused/],
    [
      'where memory is taken unseen',
      () => hostWith({ cuda: ['-DUNSEEN'] }),
      'warning',
      /do not work here.*not counted/,
    ],
    [
      'where CUDA is unusable',
      () => hostWith({ cuda: ['-fvisibility=hidden'] }),
      'warning',
      /not tried.*has no cuInit/,
    ],
    ['on an old driver', () => hostWith({ nvml: ['VERSION="525.85"'] }), 'warning', /cannot be used.*535 or later/],
    ['on a new driver', () => hostWith({ nvml: ['VERSION="700.1"'] }), 'ok', /newer than those checked/],
    ['on a full card', busy, 'warning', /not tried: no card has 1 GiB to spare/],
  ])('%s', async ([, env, status, words]) => {
    const { stdout, ...ended } = await vramkit(['doctor', '--json'], { env: env() }).ended;
    expect(ended).toMatchObject({ status: 0, stderr: '' });
    const finding = JSON.parse(stdout).findings.find(({ part }) => part === 'limit');
    expect([finding.status, `${finding.answer} ${finding.remedy}`]).toEqual([status, expect.stringMatching(words)]);
  });

  test.for([
    ['through CUDA', hostWith, 'ok', /got what was allowed, and was refused the rest/],
    ['on simulated cards', () => machine('24G').env, 'ok', /got what was allowed/],
    ['where memory is taken unseen', () => hostWith({ cuda: ['-DUNSEEN'] }), 'warning', /does not work here/],
    ['on an old driver', () => hostWith({ nvml: ['VERSION="525.85"'] }), 'warning', /unguarded.*535 or later/],
    ['on a new driver', () => hostWith({ nvml: ['VERSION="700.1"'] }), 'warning', /unguarded.*driver is newer/],
    ['when it is off', () => ({ ...hostWith(), VRAMKIT_LIMIT: '0' }), 'warning', /unguarded.*VRAMKIT_LIMIT is 0/],
  ])('the guard %s', async ([, env, status, words]) => {
    const { stdout } = await vramkit(['doctor', '--json'], { env: env() }).ended;
    const finding = JSON.parse(stdout).findings.find(({ part }) => part === 'guard');
    expect(finding).toMatchObject({ status, answer: expect.stringMatching(words) });
  });
});
