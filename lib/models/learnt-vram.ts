// The size of a model whose `vram` is 'auto'. It is kept in the user's history, and chosen by the same rules as a job's.
import { setTimeout as sleep } from 'node:timers/promises';
import { JobHistory, type JobRecord, learnSize, takeRecent, VERSION } from '../history/index';
import { type DeviceUsage, type Lease, peakOf } from '../leases/index';
import type { CacheContext } from './context';
import { peakUnknown } from './failures';
import { historyKey } from './history-key';
import type { Instance } from './load/instance';
import type { ModelSettings } from './options';

const SAMPLE_MS = 100;
/** A size with its headroom might never fit a card that it all but fills. Such a model takes the card to itself. */
const NEARLY_ALL = 0.9;

export class LearntVram {
  readonly #name: string;
  readonly #settings: ModelSettings;
  readonly #context: CacheContext;
  /** Newest first. They count also where the history is off. */
  #runs: JobRecord[] = [];
  #source: { key: string; simulated: boolean; history: JobHistory } | undefined;

  constructor(name: string, settings: ModelSettings, context: CacheContext) {
    this.#name = name;
    this.#settings = settings;
    this.#context = context;
  }

  /** What the next load reserves. Undefined for a card to itself. */
  async next(): Promise<number | undefined> {
    if (!this.#source) {
      const key = historyKey(this.#name, this.#settings);
      const { simulated } = await this.#context.pool.status();
      const history = new JobHistory(key, simulated, (warning) => {
        if (warning.code !== 'HISTORY_OFF') this.#context.warn(warning);
      });
      this.#source = { key, simulated, history };
    }
    return this.#size();
  }

  /**
   * Measures from the grant to the end of the first call that succeeds. That is saved at once, since a service may never unload, and
   * a model that has a card to itself shrinks to it. Returns the function that adds this to the loaded instance.
   */
  measure(lease: Lease): (instance: Instance) => Instance {
    const grantedAtMs = performance.now();
    let peak: DeviceUsage = { usedBytes: null, source: null };
    let isMeasuring = true;
    const sample = async () => {
      await lease.usage().catch(() => {});
      peak = peakOf(lease);
    };
    void (async () => {
      for (; isMeasuring; await sleep(SAMPLE_MS, undefined, { ref: false })) await sample();
    })();
    void lease.ended.then(({ peakBytes, peakSource }) => {
      isMeasuring = false;
      if ((peakBytes ?? 0) > (peak.usedBytes ?? Infinity))
        this.#save(lease, { usedBytes: peakBytes, source: peakSource }, 'interrupted', grantedAtMs);
    });

    const conclude = async () => {
      isMeasuring = false;
      await sample();
      const isAlone = lease.vramBytes === 0;
      if (!peak.usedBytes) return void (isAlone && this.#context.warn(peakUnknown(this.#name)));
      // Beside others in this process, part of its memory may be put down to them. Such a run can only raise the size.
      this.#save(lease, peak, isAlone || 'command' in this.#settings ? 'succeeded' : 'interrupted', grantedAtMs);
      const size = this.#size();
      // If that fails it keeps the card, and its next load has the size.
      if (isAlone && size) await lease.resize(size, { timeoutMs: 0 }).catch(() => {});
    };
    let concluded: Promise<void> | undefined;
    return (instance) => ({
      ...instance,
      afterSuccess: () => {
        concluded ??= conclude();
      },
      unload: async () => {
        await concluded;
        await instance.unload();
      },
    });
  }

  #size(): number | undefined {
    const bytes = Math.max(this.#source?.history.learn()?.vramBytes ?? 0, learnSize(this.#runs)?.vramBytes ?? 0);
    const largest = Math.max(...this.#context.pool.devices.map(({ memory }) => memory?.totalBytes ?? 0));
    return bytes > 0 && bytes <= NEARLY_ALL * largest ? bytes : undefined;
  }

  #save(lease: Lease, peak: DeviceUsage, outcome: JobRecord['outcome'], grantedAtMs: number): void {
    if (!this.#source) return;
    const { key, simulated, history } = this.#source;
    const record: JobRecord = {
      version: VERSION,
      key,
      label: this.#name,
      endedAtMs: Date.now(),
      simulated,
      cards: lease.devices.map(({ uuid, pciBusId, index }) => uuid ?? pciBusId ?? `index:${index}`),
      vramBytes: lease.vramBytes,
      limited: false,
      peakBytes: peak.usedBytes,
      peakSource: peak.source,
      wantedBytes: null,
      waitedMs: 0,
      ranMs: Math.round(performance.now() - grantedAtMs),
      status: null,
      outcome,
      attempts: 1,
    };
    this.#runs = takeRecent([record, ...this.#runs]).runs;
    history.save(record);
  }
}
