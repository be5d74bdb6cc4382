// The addon against small libraries that behave as odd drivers do.
import { createRequire } from 'node:module';
import { totalmem } from 'node:os';
import { expect, test } from 'vitest';
import { createProbe } from '../../dist/index.js';
import { MiB } from '../probe/support/machines.mjs';
import { driver } from './support/driver.mjs';

// The very module that the probe loads: an import would make another.
const { findByUuid, readVisibleDevices } = createRequire(import.meta.url)('../../dist/probe/device-names.js');

const read = (...macros) => createProbe({ source: 'nvml', nvmlPath: driver(...macros) }).snapshot({ telemetry: true });
const card = async (...macros) => (await read(...macros)).devices[0];
const jobs = (count) =>
  Array.from({ length: count }, (_, at) => 100 + at).map((pid) => ({
    pid,
    name: pid === 102 ? null : `job "${pid}"`,
    usedBytes: pid * MiB,
  }));

const MEMORY = { totalBytes: 8192 * MiB, usedBytes: 1000 * MiB, freeBytes: 7000 * MiB, reservedBytes: 192 * MiB };
const OLD_MEMORY = { ...MEMORY, usedBytes: 1192 * MiB, reservedBytes: null };
const NO_TELEMETRY = { utilizationPercent: null, temperatureC: null, powerWatts: null };
const CARD = {
  index: 0,
  uuid: 'GPU-1',
  name: 'Test card',
  pciBusId: '00000000:3B:00.0',
  computeCapability: null,
  memory: MEMORY,
  unifiedMemory: false,
  computeMode: null,
  needsReset: null,
  processes: jobs(3),
  migDevices: [],
  telemetry: NO_TELEMETRY,
};

test('a library that is not the simulator is read as real, and its CUDA version found without libcuda', async () => {
  expect(await read()).toStrictEqual({
    source: 'nvml',
    simulated: false,
    driverVersion: '535.54.03',
    cudaVersion: 12020,
    devices: [CARD],
    warnings: [],
  });
});

test("early 535 drivers' larger _v3 entries are never misread, in a full buffer either", async () => {
  expect((await card('EARLY_535', 'PROCESSES=128')).processes).toEqual(jobs(128));
});

test('a driver with only the _v3 list is read', async () => {
  expect(await card('ONLY_V3')).toEqual(CARD);
});

test.for(['OLD', 'ANCIENT'])('an %s driver is read through its old symbols and structs', async (age) => {
  expect(await card(age)).toEqual({ ...CARD, memory: OLD_MEMORY });
});

test.for([3, 25])('when the new memory call answers code %i, the old one serves', async (code) => {
  expect((await card(`MEMORY_V2_STATUS=${code}`)).memory).toEqual(OLD_MEMORY);
});

test('each missing entry point costs its own field', async () => {
  expect(await read('BARE')).toMatchObject({
    driverVersion: null,
    cudaVersion: null,
    devices: [{ uuid: null, name: null, pciBusId: null, processes: null, memory: OLD_MEMORY }],
    warnings: [],
  });
});

test('a pid in two of the three lists counts once', async () => {
  expect((await card('THREE_LISTS')).processes).toEqual(jobs(5));
});

test('a long list, and one that grows between calls, is read whole', async () => {
  expect((await card('PROCESSES=5000')).processes).toEqual(jobs(5000));
  const { processes } = await card('GROWS=3');
  expect(processes.length).toBeGreaterThan(128);
  expect(processes).toEqual(jobs(processes.length));
});

test.for(['GROWS=1000000', 'LIST_STATUS=3', 'LIST_STATUS=4', 'LIST_STATUS=999'])(
  'a list that cannot be had (%s) is null, not empty, and memory is still read',
  async (oddity) => {
    expect(await card(oddity)).toEqual({ ...CARD, processes: null });
  },
);

test('a name that is not UTF-8, or has no end, spoils nothing else', async () => {
  expect(await card('NAME="\\xf8GPU \\xe2\\x82"')).toEqual({ ...CARD, name: '\ufffdGPU \ufffd' });
  expect(await card(`NAME="${'x'.repeat(200)}"`)).toEqual({ ...CARD, name: 'x'.repeat(96) });
});

test('memory in use that has wrapped below zero is unknown', async () => {
  expect(await read('USED=-MIB')).toMatchObject({
    devices: [{ memory: null }],
    warnings: [{ code: 'DEVICE_UNREADABLE', message: expect.stringContaining('out of range') }],
  });
});

test('a driver with no cards gives an empty list', async () => {
  expect(await read('CARDS=0')).toMatchObject({ source: 'nvml', driverVersion: '535.54.03', devices: [] });
});

test("MIG slices are found across gaps, though the card's own figures are denied", async () => {
  const { devices, warnings } = await read('MIG=0b100101');
  expect(devices[0]).toMatchObject({ migEnabled: true, memory: null });
  expect(devices[0].migDevices).toMatchObject([
    { index: 0, uuid: 'GPU-100', gpuInstanceId: 1, memory: MEMORY },
    { index: 2, uuid: 'GPU-102', gpuInstanceId: 1, memory: MEMORY },
    { index: 5, uuid: 'GPU-105', gpuInstanceId: 9, memory: null },
  ]);
  expect(warnings).toEqual([{ code: 'DEVICE_UNREADABLE', message: expect.stringMatching(/slice 5 .*no permission/) }]);
});

test('a card with MIG on says so before it has slices', async () => {
  expect(await card('MIG=0')).toMatchObject({ migEnabled: true, migDevices: [] });
});

test('when the _v2 list is not supported, _v3 serves', async () => {
  expect(await card('LIST_STATUS=3', 'V3_WORKS')).toEqual(CARD);
});

test.for([
  [0, 'default'],
  [1, 'exclusive-process'],
  [2, 'prohibited'],
  [3, 'exclusive-process'],
  [4, null],
])('compute mode %i is %s', async ([number, computeMode]) => {
  expect(await card(`MODE=${number}`)).toEqual({ ...CARD, computeMode });
});

test.for([
  [['FIELD=230', 'VALUE=0'], false],
  ...[1, 2, 3, 4].map((action) => [['FIELD=230', `VALUE=${action}`], true]),
  [['FIELD=226', 'VALUE=0'], false],
  [['FIELD=226', 'VALUE=1'], true],
  [['FIELD=1', 'VALUE=1'], null],
  [['TEMPERATURE_STATUS=16'], true],
  [['MEMORY_V2_STATUS=16'], true],
  [['MEMORY_V2_STATUS=15'], null],
])('with %j, needsReset is %s', async ([macros, needsReset]) => {
  expect(await card(...macros)).toMatchObject({ needsReset });
});

test('zeros are the RAM of the host on a GB10, and unknown on any other card', async () => {
  expect(await read('ZEROS', 'NAME="NVIDIA GB10"')).toMatchObject({
    devices: [{ unifiedMemory: true, memory: { totalBytes: totalmem() } }],
    warnings: [],
  });
  expect(await read('ZEROS')).toMatchObject({
    devices: [{ unifiedMemory: false, memory: null }],
    warnings: [{ code: 'DEVICE_UNREADABLE' }],
  });
});

test("a slice is found by its card's UUID and its instances' ids, also where those have gaps", async () => {
  const parent = await card('MIG=0b100101');
  const all = [parent, ...parent.migDevices];
  const paths = ['1/0', '1/2', '9/0', '1/1', '2/0', '1', '1/0/0'];
  const found = paths.map((path) => findByUuid(all, `MIG-GPU-1/${path}`)?.index);
  expect(found).toEqual([0, 2, 5, undefined, undefined, undefined, undefined]);
  expect(findByUuid(all, 'MIG-GPU-7/1/0')).toBeUndefined();
  expect(readVisibleDevices('MIG-GPU-1/9/0', [parent], all)).toEqual({ devices: [all[3]], byIndex: false });
});
