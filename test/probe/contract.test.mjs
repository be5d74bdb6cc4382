// What a snapshot means, whichever source read it. Both read the same simulated machine.
import { totalmem } from 'node:os';
import { describe, expect, test } from 'vitest';
import { createProbe } from '../../dist/index.js';
import { GiB, holder, MiB, machine, smiOver } from './support/machines.mjs';

const PROBES = {
  nvml: (gpus) => gpus.probe,
  'nvidia-smi': (gpus) => createProbe({ source: 'nvidia-smi', smiPath: smiOver(gpus) }),
};
const memory = (totalBytes, usedBytes, reservedBytes = 0) => ({
  totalBytes,
  usedBytes,
  freeBytes: totalBytes - usedBytes - reservedBytes,
  reservedBytes,
});
const MIG_CARD = { memory: '80G', name: 'Big', mig: ['40G', '10G'] };

describe.for(
  ['nvml', 'nvidia-smi'].flatMap((source) => ['snapshot', 'snapshotSync'].map((call) => ({ source, call }))),
)('$call over $source', ({ source, call }) => {
  function setUp(cards, faults) {
    const gpus = machine(cards, faults);
    const probe = PROBES[source](gpus);
    return { gpus, read: async (options) => probe[call](options) };
  }

  test('describes every card, as plain JSON data', async () => {
    const { gpus, read } = setUp([{ memory: '24G', reserved: '400M', name: 'Card, with a comma' }, { memory: '8G' }]);
    gpus.allocate('3G');
    const snapshot = await read();
    const card = (index, name) => ({
      index,
      uuid: expect.stringMatching(/^GPU-[\da-f-]{36}$/),
      name,
      pciBusId: `00000000:0${index + 1}:00.0`,
      computeCapability: '8.9',
      unifiedMemory: false,
      computeMode: 'default',
      needsReset: false,
      migDevices: [],
    });
    expect(snapshot).toStrictEqual({
      source,
      simulated: source === 'nvml',
      driverVersion: '580.00',
      cudaVersion: 13000,
      devices: [
        {
          ...card(0, 'Card, with a comma'),
          memory: memory(24 * GiB, 3 * GiB, 400 * MiB),
          processes: [{ pid: process.pid, name: process.argv0, usedBytes: 3 * GiB }],
        },
        { ...card(1, expect.stringMatching(/^Simulated/)), memory: memory(8 * GiB, 0), processes: [] },
      ],
      warnings: [],
    });
    expect(JSON.parse(JSON.stringify(snapshot))).toStrictEqual(snapshot);
  });

  test('follows a process that comes and dies', async () => {
    const { gpus, read } = setUp('2x24G');
    const second = async () => (await read()).devices[1];
    expect((await second()).processes).toEqual([]);
    const child = await holder(gpus.env, '5G', 1);
    expect(await second()).toMatchObject({
      memory: memory(24 * GiB, 5 * GiB),
      processes: [{ pid: child.pid, name: process.execPath, usedBytes: 5 * GiB }],
    });
    child.kill('SIGKILL');
    await expect.poll(second).toMatchObject({ memory: memory(24 * GiB, 0), processes: [] });
  });

  test('a snapshot is its caller’s to keep and to change', async () => {
    const { gpus, read } = setUp([MIG_CARD, { memory: '8G' }]);
    gpus.allocate('1G', { device: 1 });
    const [first, second] = [await read(), await read()];
    const before = structuredClone(second);
    first.devices[1].memory.freeBytes = 0;
    first.devices[1].processes[0].name = 'changed';
    first.devices[1].migDevices.push('changed');
    first.devices[0].migDevices[0].uuid = 'changed';
    first.warnings.push('changed');
    expect(await read()).toEqual(before);
    gpus.allocate('1G', { device: 1 });
    await read();
    expect(second).toEqual(before);
  });

  test('leaves out processes and adds telemetry when asked', async () => {
    const { gpus, read } = setUp('24G');
    gpus.allocate('1G');
    const [card] = (await read({ processes: false, telemetry: true })).devices;
    expect(card.processes).toBeNull();
    expect(card.telemetry).toEqual({ utilizationPercent: 100, temperatureC: 40, powerWatts: 62.5 });
  });

  test('a size that the driver does not give is null', async () => {
    const { gpus, read } = setUp('24G', { unknownSizes: true });
    gpus.allocate('1G');
    expect((await read()).devices[0].processes).toMatchObject([{ pid: process.pid, usedBytes: null }]);
  });

  test('memory is in use though nobody is listed', async () => {
    const { gpus, read } = setUp('24G', { hideProcesses: true });
    gpus.allocate('9G');
    expect((await read()).devices[0]).toMatchObject({ memory: memory(24 * GiB, 9 * GiB), processes: [] });
  });

  test('a pid that means nothing here has no name', async () => {
    const { gpus, read } = setUp('24G', { hostPids: true });
    gpus.allocate('1G');
    expect((await read()).devices[0].processes).toEqual([{ pid: 5_000_000, name: null, usedBytes: GiB }]);
  });

  test('an old driver counts its reserve as used, and free is still right', async () => {
    const { gpus, read } = setUp([{ memory: '8G', reserved: '1G' }], { oldSymbols: true });
    gpus.allocate('2G');
    expect(await read()).toMatchObject({
      cudaVersion: 13000,
      warnings: [],
      devices: [
        {
          pciBusId: '00000000:01:00.0',
          memory: { totalBytes: 8 * GiB, usedBytes: 3 * GiB, freeBytes: 5 * GiB, reservedBytes: null },
          processes: [{ pid: process.pid, usedBytes: 2 * GiB }],
        },
      ],
    });
  });

  test.for([[[0]], [[1]], [[2]], [[0, 2]], [[0, 1, 2]]])(
    'lost cards %j hide no other, and may return',
    async ([lost]) => {
      const { gpus, read } = setUp('3x24G');
      for (const device of [0, 1, 2]) gpus.allocate('1G', { device });
      const healthy = await read({ telemetry: true });
      gpus.setFaults({ lostCards: lost });
      for (const { devices, warnings } of [await read({ telemetry: true }), await read({ telemetry: true })]) {
        const telemetry = { utilizationPercent: null, temperatureC: null, powerWatts: null };
        const unknown = (index) => expect.objectContaining({ index, memory: null, processes: null, telemetry });
        expect(devices).toEqual(healthy.devices.map((card, index) => (lost.includes(index) ? unknown(index) : card)));
        expect(warnings).toEqual(
          lost.map((index) => ({
            code: 'DEVICE_UNREADABLE',
            message: expect.stringMatching(new RegExp(`GPU ${index} .*the card is lost.*Reset the card`)),
          })),
        );
      }
      gpus.setFaults({ lostCards: [] });
      expect(await read({ telemetry: true })).toEqual(healthy);
    },
  );

  test.for([[[]], [[1]]])('MIG slices have their own memory and processes, with lost cards %j', async ([lostCards]) => {
    const { gpus, read } = setUp([MIG_CARD, { memory: '8G' }], { lostCards });
    const { uuid } = (await read()).devices[0].migDevices[1];
    gpus.allocate('4G', { device: uuid });
    const processes = [{ pid: process.pid, name: process.argv0, usedBytes: 4 * GiB }];
    const slice = (index, name) => ({
      index,
      uuid: expect.stringMatching(/^MIG-/),
      name,
      pciBusId: '00000000:01:00.0',
      computeCapability: '8.9',
      unifiedMemory: false,
      computeMode: 'default',
      needsReset: false,
      migDevices: [],
      gpuInstanceId: index + 2,
    });
    const [card] = (await read()).devices;
    expect(card).toMatchObject({ migEnabled: true, memory: memory(80 * GiB, 4 * GiB), processes });
    expect(card.migDevices).toStrictEqual([
      { ...slice(0, 'Big MIG 40gb'), memory: memory(40 * GiB, 0), processes: [] },
      { ...slice(1, 'Big MIG 10gb'), memory: memory(10 * GiB, 4 * GiB), processes },
    ]);
    expect((await read({ processes: false })).devices[0].migDevices[1].processes).toBeNull();
  });

  test.for([false, true])('compute modes and the need for a reset are read, with oldSymbols %s', async (oldSymbols) => {
    const cards = [
      { memory: '8G', computeMode: 'exclusive-process' },
      { memory: '8G', computeMode: 'prohibited' },
      MIG_CARD,
    ];
    const { gpus, read } = setUp(cards, { oldSymbols, cardsNeedingReset: [2] });
    expect((await read()).devices).toMatchObject([
      { computeMode: 'exclusive-process', needsReset: false },
      { computeMode: 'prohibited', needsReset: false },
      { computeMode: 'default', needsReset: true, migDevices: [{ needsReset: true }, { needsReset: true }] },
    ]);
    gpus.setFaults({ cardsNeedingReset: [0] });
    await expect.poll(async () => (await read()).devices.map((card) => card.needsReset)).toEqual([true, false, false]);
  });

  test("a card that shares the host's RAM has the host's memory", async () => {
    const { devices, warnings } = await setUp([{ memory: '128G', unified: true }]).read();
    expect(devices).toMatchObject([{ unifiedMemory: true, memory: { totalBytes: totalmem(), reservedBytes: null } }]);
    expect(warnings).toEqual([]);
  });

  test("a discrete card that gives no memory is not credited with the host's", async () => {
    const { devices, warnings } = await setUp([{ memory: '8G', unified: true, name: 'GeForce GT 730' }]).read();
    expect(devices).toMatchObject([{ unifiedMemory: false, memory: null }]);
    expect(warnings).toMatchObject([{ code: 'DEVICE_UNREADABLE' }]);
  });

  test.for([
    ['missing', /the driver is not loaded.*modprobe nvidia/],
    ['mismatched', /differ in version.*Reboot/],
  ])('a driver that goes %s is an error with a remedy, until it is back', async ([driver, message]) => {
    const { gpus, read } = setUp('24G');
    const healthy = await read();
    gpus.setFaults({ driver });
    await expect(read()).rejects.toMatchObject({ code: 'SOURCE_UNAVAILABLE', message: expect.stringMatching(message) });
    gpus.setFaults({ driver: 'working' });
    expect(await read()).toEqual(healthy);
  });

  test('with no time-out a slow driver is waited for', async () => {
    const { gpus, read } = setUp('24G');
    const usual = await read();
    gpus.setFaults({ delayMs: 5 });
    expect(await read({ timeoutMs: Infinity })).toEqual(usual);
  });

  test('a stuck driver times out, and what it answers later is not served', async () => {
    const { gpus, read } = setUp('24G');
    await read();
    gpus.setFaults({ stuck: true });
    await expect(read({ timeoutMs: 100 })).rejects.toMatchObject({ name: 'VramkitError', code: 'PROBE_TIMEOUT' });
    gpus.setFaults({ stuck: false });
    gpus.allocate('2G');
    expect((await read()).devices[0]).toMatchObject({
      memory: memory(24 * GiB, 2 * GiB),
      processes: [{ usedBytes: 2 * GiB }],
    });
  });

  test("an aborted call rejects with the signal's reason", async () => {
    const reason = new Error('no longer wanted');
    await expect(setUp('24G').read({ signal: AbortSignal.abort(reason) })).rejects.toBe(reason);
  });

  test('an unknown option is refused, naming the nearest', async () => {
    await expect(setUp('24G').read({ process: false })).rejects.toMatchObject({
      code: 'INVALID_OPTION',
      message: expect.stringContaining('Did you mean "processes"'),
    });
  });
});
