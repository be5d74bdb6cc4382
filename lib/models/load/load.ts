// One attempt to get a model into memory: first room, then the load itself.
import { Deadline, type Lease, markSettled } from '../../leases/index';
import type { CacheContext } from '../context';
import { loadFailed, loadTimedOut } from '../failures';
import { historyKey } from '../history-key';
import type { LearntVram } from '../learnt-vram';
import type { ModelSettings } from '../options';
import { startInProcess } from './in-process';
import type { Ask, Instance, Starting } from './instance';
import { startServer } from './server';

const DEFAULT_LOAD_TIMEOUT_MS = 600_000;

/** What the calls that wait for a load have in common. */
export interface Demand {
  priority: number;
  /** Each has a time-out of its own, so the pool's does not apply. */
  hasOwnTimeout: boolean;
  /** The leases of the models from within whose calls they were made. */
  blockedIds: string[];
}

interface Listeners {
  onEvict(): void;
  onWanted(): void;
}

export class Load {
  readonly demand: Demand;
  /** Why it has no room yet. */
  reason: string | undefined;
  readonly #name: string;
  readonly #settings: ModelSettings;
  readonly #context: CacheContext;
  readonly #cancel = new AbortController();
  #starting: Starting | undefined;

  constructor(name: string, settings: ModelSettings, demand: Demand, context: CacheContext) {
    this.#name = name;
    this.#settings = settings;
    this.demand = demand;
    this.#context = context;
  }

  get lease(): Lease | undefined {
    return this.#starting?.lease;
  }

  get output(): string | null {
    return this.#starting?.output?.() ?? null;
  }

  get isCancelled(): boolean {
    return this.#cancel.signal.aborted;
  }

  cancel(): void {
    this.#cancel.abort();
  }

  async run(learnt: LearntVram | undefined, listeners: Listeners): Promise<{ instance: Instance; loadMs: number }> {
    const settings = this.#settings;
    const ask = this.#ask(learnt ? await learnt.next() : settings.vram, listeners);
    const starting = await ('command' in settings
      ? startServer(settings, ask, historyKey(this.#name, settings))
      : startInProcess(settings, ask));
    this.#starting = starting;

    const startedAtMs = performance.now();
    const measured = learnt?.measure(starting.lease);
    const { loadTimeoutMs = DEFAULT_LOAD_TIMEOUT_MS } = settings;
    const timeout = new AbortController();
    const deadline = new Deadline(() => timeout.abort(loadTimedOut(loadTimeoutMs, starting.healthFailure?.())));
    deadline.setWithin(loadTimeoutMs);
    try {
      const instance = await starting.ready({ cancelled: this.#cancel.signal, timedOut: timeout.signal });
      // Another program may load its model only when the first call comes.
      if (!('external' in settings && settings.external)) markSettled(starting.lease);
      return { instance: measured?.(instance) ?? instance, loadMs: performance.now() - startedAtMs };
    } catch (error) {
      throw loadFailed(this.#name, timeout.signal.aborted ? timeout.signal.reason : error, this.output);
    } finally {
      deadline.cancel();
    }
  }

  #ask(vram: Ask['request']['vram'], { onEvict, onWanted }: Listeners): Ask {
    const { gpus, devices, pinned } = this.#settings;
    const { priority, hasOwnTimeout, blockedIds } = this.demand;
    const { pool, backfillMs } = this.#context;
    const request: Ask['request'] = {
      vram,
      gpus,
      devices,
      priority,
      label: this.#name,
      placement: 'spread',
      signal: this.#cancel.signal,
      timeoutMs: hasOwnTimeout ? Infinity : undefined,
      onWait: ({ reason }) => {
        this.reason = reason;
      },
      ...(pinned ? { resident: true } : { onEvict }),
    };
    const learnsSize = this.#settings.vram === 'auto';
    const terms = {
      independent: blockedIds.length === 0,
      blockedIds,
      backfillMs,
      learnsSize,
      ...(!pinned && { onWanted }),
    };
    return { pool, request, terms };
  }
}
