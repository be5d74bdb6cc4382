// When the driver is asked, and for what.
import { getEventListeners } from 'node:events';
import { expect, onTestFinished, test, vi } from 'vitest';
import { cudaVersion, watch } from '../../dist/index.js';
import { expectReadings, GiB, holder, machine } from './support/machines.mjs';

const MEMORY_ONLY = { processes: false };

function simulateHere(gpus) {
  for (const [name, value] of Object.entries(gpus.env)) vi.stubEnv(name, value);
  onTestFinished(() => vi.unstubAllEnvs());
  return gpus;
}

async function callsDuring(gpus, work) {
  const before = gpus.counters().calls;
  await work();
  return gpus.counters().calls - before;
}

test('callers that overlap share one reading, and each gets its own copy', async () => {
  const gpus = machine('4x24G');
  let snapshots;
  await expectReadings(gpus, 1, async () => {
    snapshots = await Promise.all(Array.from({ length: 50 }, () => gpus.probe.snapshot(MEMORY_ONLY)));
  });
  expect(new Set(snapshots.map(({ devices }) => devices[0].memory)).size).toBe(50);
  expect(snapshots[49]).toEqual(snapshots[0]);
});

test('callers that want different things get what each asked for', async () => {
  const { probe } = machine('24G');
  const [less, more] = await Promise.all([probe.snapshot(MEMORY_ONLY), probe.snapshot({ telemetry: true })]);
  expect(less.devices[0].processes).toBeNull();
  expect(more.devices[0]).toMatchObject({ processes: [], telemetry: { temperatureC: 40 } });
});

test('a fresh reading begins after it was asked for', async () => {
  const gpus = machine('24G');
  const early = gpus.probe.snapshot();
  // The early reading has been taken by now, and not yet delivered.
  gpus.probe.snapshotSync();
  gpus.allocate('1G');
  const fresh = gpus.probe.snapshot({ fresh: true });
  expect((await early).devices[0].memory.usedBytes).toBe(0);
  expect((await fresh).devices[0].memory.usedBytes).toBe(GiB);
});

test("one caller's abort or time-out does not end the reading for the others", async () => {
  const gpus = machine('24G', { stuck: true });
  const [stop, unused] = [new AbortController(), new AbortController()];
  const aborted = gpus.probe.snapshot({ signal: stop.signal });
  const patient = gpus.probe.snapshot({ signal: unused.signal, timeoutMs: 100_000 });
  const hasty = gpus.probe.snapshot({ timeoutMs: 10 });
  stop.abort('enough');
  await expect(aborted).rejects.toBe('enough');
  await expect(hasty).rejects.toMatchObject({ code: 'PROBE_TIMEOUT' });
  gpus.setFaults({ stuck: false });
  expect((await patient).devices).toHaveLength(1);
  expect(getEventListeners(unused.signal, 'abort')).toEqual([]);
});

test("a card's identity is read once, and a process's name once while it stays listed", async () => {
  const gpus = machine('2x24G');
  const child = await holder(gpus.env, '1G');
  const own = [0, 1].map((device) => gpus.allocate('1G', { device }));
  for (let turn = 0; turn < 20; turn++) await gpus.probe.snapshot();
  expect(gpus.counters()).toMatchObject({ starts: 1, identityCalls: 2 * 3, processNameCalls: 2 });

  for (const allocation of own) allocation.free();
  expect((await gpus.probe.snapshot()).devices[0].processes).toMatchObject([{ pid: child.pid }]);
  gpus.allocate('1G');
  await gpus.probe.snapshot();
  expect(gpus.counters().processNameCalls).toBe(3);
});

test('NVML is let go when idle, and taken up again unnoticed', async () => {
  const gpus = machine('24G');
  const before = await gpus.probe.snapshot();
  expect(gpus.counters()).toMatchObject({ starts: 1, shutdowns: 0 });
  await expect.poll(() => gpus.counters().shutdowns).toBe(1);
  expect(await gpus.probe.snapshot()).toEqual(before);
  expect(gpus.counters()).toMatchObject({ starts: 2, shutdowns: 1 });
});

test('with no time-out the driver is called directly, shares its start with other calls, and is let go too', async () => {
  const [gpus, other] = [machine('24G'), machine('2x8G')];
  const direct = ({ probe }) => probe.snapshotSync({ timeoutMs: Infinity });
  gpus.allocate('1G');
  expect(direct(gpus)).toEqual(await gpus.probe.snapshot({ timeoutMs: Infinity }));
  expect(direct(other).devices).toHaveLength(2);
  const overlapping = gpus.probe.snapshot();
  expect(direct(gpus)).toEqual(await overlapping);
  expect(gpus.counters()).toMatchObject({ starts: 1, shutdowns: 0 });
  await expect.poll(() => [gpus, other].map((each) => each.counters().shutdowns)).toEqual([1, 1]);
  expect(direct(gpus).devices[0].memory.usedBytes).toBe(GiB);
});

test('cudaVersion() is that of the driver', async () => {
  simulateHere(machine('24G'));
  expect(await cudaVersion()).toBe(13000);
});

test('watch() reads only when asked for the next snapshot, so none is old', async () => {
  const gpus = simulateHere(machine('24G'));
  const used = [];
  for await (const { devices } of watch({ intervalMs: 1 })) {
    used.push(devices[0].memory.usedBytes / GiB);
    if (used.length === 3) break;
    expect(await callsDuring(gpus, () => new Promise((resolve) => setTimeout(resolve, 20)))).toBe(0);
    gpus.allocate('1G');
  }
  expect(used).toEqual([0, 1, 2]);
});

test("watch() starts at once, waits out its interval, and ends with its signal's reason", async () => {
  simulateHere(machine('24G'));
  const stop = new AbortController();
  const snapshots = watch({ intervalMs: 3_600_000, signal: stop.signal });
  expect((await snapshots.next()).value.simulated).toBe(true);
  setTimeout(() => stop.abort('enough'), 50);
  await expect(snapshots.next()).rejects.toBe('enough');
});

test('watch() refuses a wrong interval', async () => {
  await expect(watch({ intervalMs: 0 }).next()).rejects.toMatchObject({ code: 'INVALID_OPTION' });
});
