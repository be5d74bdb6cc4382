// NVIDIA_KERNEL_SOURCES lists checkouts of NVIDIA's open kernel modules, as PATH lists folders. Only headers are read.
// No registry has the newest, so without them these are skipped, in CI too.
import { readFileSync, writeFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { expect, test } from 'vitest';
import { ROOT, start } from '../support/children.mjs';
import { scratch } from '../support/scratch.mjs';

const OURS = readFileSync(join(ROOT, 'native/limit/preload/nvidia_abi.h'), 'utf8');
const CHECK = join(ROOT, 'test/limit/support/abi.cc');
const INCLUDES = ['src/common/sdk/nvidia/inc', 'src/nvidia/arch/nvalloc/unix/include'];

function compileAgainstEach(context, header) {
  const sources = process.env.NVIDIA_KERNEL_SOURCES;
  if (!sources) context.skip('needs NVIDIA_KERNEL_SOURCES');
  const folder = scratch();
  writeFileSync(join(folder, 'nvidia_abi.h'), header);
  const compileAgainst = (source) => {
    const includes = [folder, ...INCLUDES.map((path) => join(source, path))].map((path) => `-I${path}`);
    return start('c++', ['-std=c++17', '-fsyntax-only', '-w', '-fno-diagnostics-show-caret', ...includes, CHECK]).ended;
  };
  return Promise.all(sources.split(delimiter).map(compileAgainst));
}

test("our offsets and numbers are those of NVIDIA's kernel headers", async (context) => {
  for (const result of await compileAgainstEach(context, OURS)) expect(result).toMatchObject({ status: 0, stderr: '' });
});

test.for([
  ['a field out of place', 'unused_b[3]', 'unused_b[2]', 'MemoryParameters.attributes'],
  ['a short struct', 'unused_e[11]', 'unused_e[10]', 'kHeapRequest'],
  ['a wrong number', 'kNoMemory = 0x51', 'kNoMemory = 0x52', 'kNoMemory'],
])('the check fails on %s', async ([, right, wrong, culprit], context) => {
  for (const { stderr } of await compileAgainstEach(context, OURS.replace(right, wrong))) {
    expect(stderr).toContain(`differs: ${culprit}\n`);
  }
});

test('the check names every constant of ours', () => {
  const constants = OURS.match(/\bk[A-Z]\w+(?= =)/g);
  expect(constants).toContain('kNoMemory');
  expect(constants.filter((name) => !readFileSync(CHECK, 'utf8').includes(`SAME(${name},`))).toEqual([]);
});
