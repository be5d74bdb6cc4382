// A probe over real sources: tries them in order, and says why it stepped down.
import { VramkitError, type Warning } from '../errors';
import { boolean, number, object, orInfinity, signal } from '../options/check';
import { LONGEST_TIMER_MS } from '../options/duration';
import type { SourcePlan } from './settings';
import { SharedReading } from './shared-reading';
import { type Answer, mainFailure, probeTimeout, type Source, type Wanted } from './source';
import type { Probe, Snapshot, SnapshotOptions } from './types';

const DEFAULT_TIMEOUT_MS = 10_000;

export const SNAPSHOT_OPTIONS = {
  processes: boolean,
  telemetry: boolean,
  waitForCounters: boolean,
  fresh: boolean,
  timeoutMs: orInfinity(number(1, LONGEST_TIMER_MS)),
  signal,
};
const checkOptions = object(SNAPSHOT_OPTIONS);

/** What `createProbe` returns. */
export interface DriverProbe extends Probe {
  snapshotSync(options?: SnapshotOptions): Snapshot;
}

export function driverProbe({ sources, forced }: SourcePlan): DriverProbe {
  const shared = new Map<string, SharedReading>();

  function conclude(source: Source, { found, failures }: Answer, warnings: Warning[]): Snapshot | undefined {
    if (found) {
      found.snapshot.warnings.unshift(...warnings);
      return found.snapshot;
    }
    const failure = mainFailure(failures);
    const name = source.name === 'nvml' ? 'NVML' : source.name;
    const message = `${name} cannot be used: ${failure?.path}: ${failure?.cause}. ${failure?.remedy}`;
    if (forced) throw new VramkitError('SOURCE_UNAVAILABLE', message, { cause: failure });
    warnings.push({ code: source.name === 'nvml' ? 'NVML_UNAVAILABLE' : 'SMI_UNAVAILABLE', message });
    return undefined;
  }

  async function read(wanted: Wanted, abandoned: AbortSignal): Promise<Snapshot> {
    const warnings: Warning[] = [];
    for (const open of sources) {
      const source = open();
      const snapshot = conclude(source, await source.read(wanted, abandoned), warnings);
      if (snapshot) return snapshot;
    }
    return noDriver(warnings);
  }

  return {
    async snapshot(options) {
      const checked = checkOptions(options, 'options');
      const { fresh = false, timeoutMs = DEFAULT_TIMEOUT_MS } = checked;
      const wanted = wantedBy(checked);
      const kind = `${wanted.processes} ${wanted.telemetry} ${wanted.waitForCounters}`;
      const reading = shared.get(kind) ?? new SharedReading((abandoned) => read(wanted, abandoned));
      shared.set(kind, reading);
      return reading.get(fresh, timeoutMs, checked.signal);
    },

    snapshotSync(options) {
      const checked = checkOptions(options, 'options');
      const { timeoutMs = DEFAULT_TIMEOUT_MS } = checked;
      checked.signal?.throwIfAborted();
      const deadline = performance.now() + timeoutMs;
      const warnings: Warning[] = [];
      for (const open of sources) {
        const source = open();
        const answer = source.readSync(wantedBy(checked), Math.ceil(deadline - performance.now()));
        if (!answer) throw probeTimeout(timeoutMs);
        const snapshot = conclude(source, answer, warnings);
        if (snapshot) return snapshot;
      }
      return noDriver(warnings);
    },
  };
}

function wantedBy({ processes = true, telemetry = false, waitForCounters = false }: SnapshotOptions): Wanted {
  return { processes, telemetry, waitForCounters };
}

function noDriver(warnings: Warning[]): Snapshot {
  return { source: 'none', simulated: false, driverVersion: null, cudaVersion: null, devices: [], warnings };
}
