import { AsyncLocalStorage } from 'node:async_hooks';
import { EventEmitter } from 'node:events';
import { callListeners, emitWarning } from '../errors';
import type { Lease } from '../leases/index';
import { callback, text } from '../options/check';
import { systemClock } from '../process/index';
import { CachedModel } from './cached-model';
import type { CacheContext } from './context';
import { cacheClosed, definedTwice, unknownModel } from './failures';
import { IdleDelay } from './idle-delay';
import { type CallOutcome, type RunningCall, stillRunning } from './nested-calls';
import { checkCacheOptions, checkDefinition, checkName, checkUseOptions, type ModelSettings } from './options';
import type {
  InProcessDefinition,
  LoadReason,
  ModelCacheOptions,
  ModelEvents,
  ModelServer,
  ModelStatus,
  ServerDefinition,
  UseOptions,
} from './types';
import type { CallRequest } from './waiting-call';

const DEFAULT_BACKFILL_MS = 1000;
const checkJob = callback();

/** A cache whose type knows of no model, as when the results of `define` are dropped, takes any name. */
type NameIn<Models> = [keyof Models] extends [never] ? string : keyof Models & string;
// biome-ignore lint/suspicious/noExplicitAny: nothing is known of such a model, and its caller may say what it is
type ModelIn<Models, Name> = Name extends keyof Models ? Models[Name] : any;

/** Serves more models than fit. Each loads on first use, and when idle gives its room to any process that needs it. */
export class ModelCache<Models = object> extends EventEmitter<ModelEvents> implements AsyncDisposable {
  readonly #context: CacheContext;
  readonly #defaults: Pick<ModelSettings, 'idleTtlMs' | 'keepPriorityMs' | 'finishLoads'>;
  readonly #models = new Map<string, CachedModel>();
  /** Models that have lost their names, and are not unloaded yet. */
  readonly #removed = new Set<CachedModel>();
  /** The calls that the running code is within. */
  readonly #enclosing = new AsyncLocalStorage<RunningCall[]>();
  #closing: Promise<void> | undefined;

  constructor(options: ModelCacheOptions) {
    super();
    const {
      pool,
      backfillMs = DEFAULT_BACKFILL_MS,
      onWarning = emitWarning,
      ...defaults
    } = checkCacheOptions(options, 'options');
    this.#defaults = defaults;
    this.#context = {
      pool,
      backfillMs,
      idleDelay: new IdleDelay(),
      clock: systemClock,
      nestedWaits: new Set(),
      // A listener that throws must not stop an unload half-way.
      warn: (warning) => queueMicrotask(() => onWarning(warning)),
      emit: (name, ...event) => queueMicrotask(() => callListeners(this, name, event, this.#context.warn)),
      onChange: () => {
        for (const cached of this.#models.values()) cached.advance();
      },
    };
    pool.caches.add(this);
  }

  /** Names a model, and loads nothing. Returns this cache, with a type that knows the model. */
  define<Name extends string, Model>(
    name: Name,
    definition: InProcessDefinition<Model>,
  ): ModelCache<Models & Record<Name, Model>>;
  define<Name extends string>(name: Name, definition: ServerDefinition): ModelCache<Models & Record<Name, ModelServer>>;
  define(name: string, definition: unknown): unknown {
    checkName(name, 'name');
    const settings = checkDefinition(definition, 'definition');
    if (this.#closing) throw cacheClosed();
    if (this.#models.has(name)) throw definedTwice(name);
    this.#models.set(name, new CachedModel(name, { ...this.#defaults, ...settings }, this.#context));
    return this;
  }

  /** Runs `job` once the model is loaded. The model is in use, and stays, until `job` returns or throws. */
  async use<Name extends NameIn<Models>, T>(
    name: Name,
    job: (model: ModelIn<Models, Name>, lease: Lease) => T | Promise<T>,
    options?: UseOptions,
  ): Promise<T> {
    const cached = this.#find(name);
    checkJob(job, 'job');
    const request = this.#requestFor('call', options);
    const call = cached.enter(request) ?? (await cached.waitToEnter(request));
    const { model, lease, confirmAlive } = call.loaded.instance;
    let outcome: CallOutcome = 'failed';
    try {
      const result = await this.#enclosing.run(
        [...request.enclosing, call],
        job,
        model as ModelIn<Models, Name>,
        lease,
      );
      outcome = 'succeeded';
      return result;
    } catch (error) {
      // A crash breaks the job's connection before it is reported, and a retry must not get the dead server.
      if (!request.options.signal?.aborted) await confirmAlive?.();
      throw error;
    } finally {
      cached.exit(call, outcome);
    }
  }

  /** Loads the model ahead of its first call, and resolves once it is ready. It is then idle, as after a call. */
  async warm(name: NameIn<Models>, options?: UseOptions): Promise<void> {
    const cached = this.#find(name);
    const request = this.#requestFor('warm', options);
    cached.exit(cached.enter(request) ?? (await cached.waitToEnter(request)), 'warmed');
  }

  /** Every model, in the order of `define`. */
  status(): ModelStatus[] {
    return [...this.#models.values()].map((cached) => cached.status());
  }

  /** Lets the model's running calls end, and unloads it, pinned or not. A later call loads it again. */
  async unload(name: NameIn<Models>): Promise<void> {
    await this.#find(name).unload();
  }

  /** Forgets the model at once, so that its name can be defined anew. Resolves once its calls have ended and it is unloaded. */
  async remove(name: NameIn<Models>): Promise<void> {
    const cached = this.#find(name);
    this.#models.delete(name);
    this.#removed.add(cached);
    await cached.close('removed').finally(() => this.#removed.delete(cached));
  }

  /** Rejects waiting calls with `POOL_CLOSED`, lets running ones end, and unloads every model. The pool stays open. */
  close(): Promise<void> {
    this.#closing ??= this.#close();
    return this.#closing;
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  async #close(): Promise<void> {
    const results = await Promise.allSettled(
      [...this.#models.values(), ...this.#removed].map((cached) => cached.close('closed')),
    );
    this.#enclosing.disable();
    this.#context.pool.caches.delete(this);
    for (const result of results) if (result.status === 'rejected') throw result.reason;
  }

  /** Throws if the call cannot be made. */
  #requestFor(reason: LoadReason, given: UseOptions | undefined): CallRequest {
    const options = checkUseOptions(given, 'options');
    if (this.#closing) throw cacheClosed();
    options.signal?.throwIfAborted();
    return { reason, options, enclosing: stillRunning(this.#enclosing.getStore() ?? []) };
  }

  #find(name: string): CachedModel {
    const cached = this.#models.get(text(name, 'name'));
    if (!cached) throw unknownModel(name, [...this.#models.keys()]);
    return cached;
  }
}
