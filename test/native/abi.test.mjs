import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { ROOT, start } from '../support/children.mjs';
import { need, needProgram } from '../support/programs.mjs';
import { scratch } from '../support/scratch.mjs';

const OURS = readFileSync(join(ROOT, 'native/nvml_abi.h'), 'utf8');
const CHECK = join(ROOT, 'test/native/abi.cc');

function compileAgainstNvidias(context, header) {
  const include = process.env.NVML_INCLUDE_DIR;
  const note = "needs NVML_INCLUDE_DIR, the folder of NVIDIA's nvml.h (conda-forge: cuda-nvml-dev)";
  need(context, include && existsSync(join(include, 'nvml.h')), note);
  const folder = scratch();
  writeFileSync(join(folder, 'nvml_abi.h'), header);
  const flags = ['-std=c++17', '-fsyntax-only', '-w', '-fno-diagnostics-show-caret', '-I', folder, '-I', include];
  return start(needProgram(context, 'g++', 'Debian: g++'), [...flags, CHECK]).ended;
}

test("our structs, constants and signatures are those of NVIDIA's nvml.h", async (context) => {
  expect(await compileAgainstNvidias(context, OURS)).toMatchObject({ status: 0, stderr: '' });
});

test.for([
  ['two fields swapped', 'total, reserved, free, used', 'total, free, reserved, used', 'MemoryV2.reserved'],
  ['a field too many', 'compute_instance;', 'compute_instance; unsigned long long more;', 'ProcessV2'],
  ['a narrow field', 'unsigned long long used;\n}', 'unsigned used;\n}', 'ProcessV1.used'],
  ['a wrong code', 'kGpuIsLost = 15', 'kGpuIsLost = 16', 'kGpuIsLost'],
  ['a wrong struct version', '0x02000028', '0x02000020', 'kMemoryV2Version'],
  ['a short buffer', 'kTextSize = 96', 'kTextSize = 80', 'kTextSize'],
  ['the wrong struct in a call', 'nvml::Memory*', 'nvml::MemoryV2*', 'nvmlDeviceGetMemoryInfo'],
])('the check fails on %s', async ([, right, wrong, culprit], context) => {
  const { status, stderr } = await compileAgainstNvidias(context, OURS.replace(right, wrong));
  expect(status).toBe(1);
  expect(stderr).toContain(`differs: ${culprit}\n`);
});

test('the check names every constant of ours', () => {
  const constants = OURS.match(/\bk[A-Z]\w+(?= =)/g);
  expect(constants).toContain('kSuccess');
  expect(constants.filter((name) => !readFileSync(CHECK, 'utf8').includes(name))).toEqual([]);
});
