import { number, object } from '../options/check';
import { LONGEST_TIMER_MS } from '../options/duration';
import { type DriverProbe, driverProbe, SNAPSHOT_OPTIONS } from './driver-probe';
import { checkProbeOptions, environmentKey, type ProbeOptions, planSources } from './settings';
import type { Snapshot, SnapshotOptions } from './types';

/** A probe with its own choice of source. What is left out comes from the environment, as it is now. */
export function createProbe(options?: ProbeOptions): DriverProbe {
  return driverProbe(planSources(checkProbeOptions(options, 'options')));
}

let current: { key: string; probe: DriverProbe } | undefined;

/** The probe that the environment describes. @internal */
export function defaultProbe(): DriverProbe {
  const key = environmentKey();
  if (current?.key !== key) current = { key, probe: createProbe() };
  return current.probe;
}

/** Reads every GPU, blocking neither the event loop nor libuv's threads. */
export async function snapshot(options?: SnapshotOptions): Promise<Snapshot> {
  return defaultProbe().snapshot(options);
}

/** As `snapshot`, blocking until the driver answers or `timeoutMs` has passed. */
export function snapshotSync(options?: SnapshotOptions): Snapshot {
  return defaultProbe().snapshotSync(options);
}

/** The newest CUDA that the driver supports: 12040 is 12.4, and 0 is none. Never rejects. */
export async function cudaVersion(): Promise<number> {
  const reading = await snapshot({ processes: false }).catch(() => null);
  return reading?.cudaVersion ?? 0;
}

export interface WatchOptions extends SnapshotOptions {
  /** From the start of one reading to the start of the next. Default: 1000. */
  intervalMs?: number;
}

const checkWatchOptions = object({ ...SNAPSHOT_OPTIONS, intervalMs: number(1, LONGEST_TIMER_MS) });

/** A snapshot at once and then every `intervalMs`. A slow consumer gets fewer readings, never old ones. */
export async function* watch(options?: WatchOptions): AsyncGenerator<Snapshot, void, undefined> {
  const { intervalMs = 1000, ...each } = checkWatchOptions(options, 'options');
  const { signal } = each;
  const { setTimeout: sleep } = await import('node:timers/promises'); // not for everyone who loads the package
  for (;;) {
    const due = performance.now() + intervalMs;
    yield await snapshot(each);
    await sleep(Math.max(0, due - performance.now()), undefined, { signal }).catch(() => signal?.throwIfAborted());
  }
}
