// Cards as plain data, behind a probe that a test can change.
import { onTestFinished } from 'vitest';
import { GpuPool } from '../../../dist/index.js';

export const GiB = 1024 ** 3;

export function card(index, totalGiB, { usedGiB = 0, ...rest } = {}) {
  return {
    index,
    uuid: `GPU-${index}${index}aa`,
    name: 'Test card',
    pciBusId: `00000000:0${index + 1}:00.0`,
    computeCapability: '8.9',
    memory: {
      totalBytes: totalGiB * GiB,
      usedBytes: usedGiB * GiB,
      freeBytes: (totalGiB - usedGiB) * GiB,
      reservedBytes: 0,
    },
    unifiedMemory: false,
    processes: [],
    migDevices: [],
    ...rest,
  };
}

export const snapshotOf = (devices) => ({
  source: 'nvml',
  simulated: false,
  driverVersion: '580.1',
  cudaVersion: 13000,
  devices,
  warnings: [],
});

/** `cards` are sizes in GiB, or devices. */
export function fakeProbe(...cards) {
  const probe = {
    devices: cards.map((each, index) => (typeof each === 'number' ? card(index, each) : each)),
    readings: 0,
    failure: undefined,
    async snapshot() {
      probe.readings++;
      if (probe.failure) throw probe.failure;
      return snapshotOf(structuredClone(probe.devices));
    },
    /** `processes` maps pids to GiB. */
    setUsed(index, usedGiB, processes = {}) {
      const device = probe.devices[index];
      device.memory = card(index, device.memory.totalBytes / GiB, { usedGiB }).memory;
      device.processes = Object.entries(processes).map(([pid, size]) => ({
        pid: Number(pid),
        name: null,
        usedBytes: size && size * GiB,
      }));
    },
  };
  return probe;
}

/** A pool that is closed when the test ends. Its warnings collect in `pool.warnings`. */
export async function poolOf(options) {
  const warnings = [];
  const pool = await GpuPool.create({ onWarning: (warning) => warnings.push(warning), settleMs: 0, ...options });
  onTestFinished(() => pool.close());
  return Object.assign(pool, { warnings });
}

/** Whether a request would be granted now. Holds nothing afterwards. */
export function admits(pool, request) {
  return pool
    .use({ ...request, timeoutMs: 0 }, () => true)
    .catch((error) => {
      if (error.code !== 'ACQUIRE_TIMEOUT') throw error;
      return false;
    });
}

/** Makes a request, and resolves once it has to wait. `granted` is the promise of its lease. */
export function waiting(pool, request) {
  return new Promise((resolve, reject) => {
    const heard = [];
    const onWait = (standing) => heard.push(standing) && resolve({ granted, heard });
    const granted = pool.acquire({ ...request, onWait });
    granted.then(() => reject(new Error('it was granted without waiting')), reject);
  });
}
