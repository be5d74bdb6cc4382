import type { Warning } from '../errors';

/** One reading of every GPU that the driver shows, as plain JSON data. What is unknown is `null`, never 0. */
export interface Snapshot {
  /** `none`: no driver answered. `devices` is then empty and `warnings` says why. */
  source: 'nvml' | 'nvidia-smi' | 'none';
  simulated: boolean;
  driverVersion: string | null;
  /** The newest CUDA that the driver supports: 12040 is 12.4. */
  cudaVersion: number | null;
  devices: Device[];
  warnings: Warning[];
}

/** A card, or one MIG slice of a card. `computeMode`, `needsReset` and `migEnabled` can be up to a second old. */
export interface Device {
  /** The driver's number for a card; for a slice, its number within the card. */
  index: number;
  uuid: string | null;
  name: string | null;
  pciBusId: string | null;
  /** Such as `8.9`. */
  computeCapability: string | null;
  memory: DeviceMemory | null;
  /** The GPU shares the host's RAM (GB10, Jetson), and `memory` is the host's. */
  unifiedMemory: boolean;
  /** `exclusive-process`: the card takes one process at a time. `prohibited`: it takes none. A slice has its card's. */
  computeMode?: 'default' | 'exclusive-process' | 'prohibited' | null;
  /** The driver asks for a reset, a reboot or a drain before the card takes new work. A slice has its card's. */
  needsReset?: boolean | null;
  /** An empty list does not mean an idle card: containers and WSL2 can list nobody. */
  processes: GpuProcess[] | null;
  /** Present where sizes come from Windows' counters: their sum over all processes, listed or not. */
  counterTotalBytes?: number;
  migDevices: Device[];
  /** Present when MIG is on. The card itself then runs no jobs, even if it has no slices yet. */
  migEnabled?: true;
  /** Present on a slice. Slices of one card with the same id share their memory. */
  gpuInstanceId?: number | null;
  /** Present when asked for, but never on a slice. */
  telemetry?: Telemetry;
}

export interface DeviceMemory {
  totalBytes: number;
  usedBytes: number;
  /** As the driver reports it. Total less used is too much, by the driver's own reserve. */
  freeBytes: number;
  /** What the driver keeps for itself. Null before driver 510, which counts it as used. */
  reservedBytes: number | null;
}

export interface GpuProcess {
  pid: number;
  /** Bytes that are not UTF-8 become U+FFFD. */
  name: string | null;
  usedBytes: number | null;
  /** Present if `usedBytes` is not the driver's figure. Windows' counters can overstate. */
  source?: 'windows-counter';
}

export interface Telemetry {
  utilizationPercent: number | null;
  temperatureC: number | null;
  powerWatts: number | null;
}

export interface SnapshotOptions {
  /** List the processes on each device. Default: true. */
  processes?: boolean;
  /** Read utilization, temperature and power. Default: false. */
  telemetry?: boolean;
  /**
   * On Windows, wait up to 5 s for the counters that give each process's size. They open in the background, so without
   * this a program's first snapshots have no sizes. Default: false.
   */
  waitForCounters?: boolean;
  /** Never share a reading that began before this call. Default: false. */
  fresh?: boolean;
  /**
   * How long the driver may take before `PROBE_TIMEOUT`. Default: 10000. With `Infinity`, `snapshotSync` calls the
   * driver directly, which is faster, and blocks for ever if the driver does.
   */
  timeoutMs?: number;
  signal?: AbortSignal;
}

/** Anything that can take a snapshot. */
export interface Probe {
  /** What a job's environment needs in order to see the same cards. Only simulated ones need anything. @internal */
  childEnv?: Record<string, string>;
  snapshot(options?: SnapshotOptions): Promise<Snapshot>;
}
