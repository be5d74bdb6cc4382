import { AsyncLocalStorage } from 'node:async_hooks';
import { emitWarning } from '../errors';
import type { Lease } from '../leases/index';
import { callback, text } from '../options/check';
import { CachedModel } from './cached-model';
import { cacheClosed, definedTwice, unknownModel } from './failures';
import { IdleDelay } from './idle-delay';
import type { CacheContext, RunningCall } from './loaded-model';
import { checkCacheOptions, checkDefinition, checkName, checkUseOptions } from './options';
import type {
  InProcessDefinition,
  ModelCacheOptions,
  ModelServer,
  ModelStatus,
  ServerDefinition,
  UseOptions,
} from './types';

const DEFAULT_BACKFILL_MS = 1000;
const checkJob = callback();

/** A cache whose type knows of no model, as when the results of `define` are dropped, takes any name. */
type NameIn<Models> = [keyof Models] extends [never] ? string : keyof Models & string;
// biome-ignore lint/suspicious/noExplicitAny: nothing is known of such a model, and its caller may say what it is
type ModelIn<Models, Name> = Name extends keyof Models ? Models[Name] : any;

/** Serves more models than fit. Each loads on first use, and when idle gives its room to any process that needs it. */
export class ModelCache<Models = object> implements AsyncDisposable {
  readonly #context: CacheContext;
  readonly #models = new Map<string, CachedModel>();
  /** The calls that the running code is within. */
  readonly #enclosing = new AsyncLocalStorage<RunningCall[]>();
  #closing: Promise<void> | undefined;

  constructor(options: ModelCacheOptions) {
    const {
      pool,
      idleTtlMs = Infinity,
      backfillMs = DEFAULT_BACKFILL_MS,
      onWarning = emitWarning,
    } = checkCacheOptions(options, 'options');
    this.#context = {
      pool,
      idleTtlMs,
      backfillMs,
      idleDelay: new IdleDelay(),
      // A listener that throws must not stop an unload half-way.
      warn: (warning) => queueMicrotask(() => onWarning(warning)),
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
    this.#models.set(name, new CachedModel(name, settings, this.#context));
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
    const settings = checkUseOptions(options, 'options');
    if (this.#closing) throw cacheClosed();
    settings.signal?.throwIfAborted();

    const enclosing = this.#enclosing.getStore()?.filter(({ ended }) => !ended) ?? [];
    const loaded = cached.enter(enclosing) ?? (await cached.waitToEnter(settings, enclosing));
    const { model, lease, confirmAlive } = loaded.instance;
    const call = { loaded, ended: false };
    try {
      return await this.#enclosing.run([...enclosing, call], job, model as ModelIn<Models, Name>, lease);
    } catch (error) {
      // A crash breaks the job's connection before it is reported, and a retry must not get the dead server.
      if (!settings.signal?.aborted) await confirmAlive?.();
      throw error;
    } finally {
      call.ended = true;
      loaded.exit();
    }
  }

  /** Every model, in the order of `define`. */
  status(): ModelStatus[] {
    return [...this.#models.values()].map((cached) => cached.status());
  }

  /** Lets the model's running calls end, and unloads it, pinned or not. A later call loads it again. */
  async unload(name: NameIn<Models>): Promise<void> {
    await this.#find(name).unload();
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
    const results = await Promise.allSettled([...this.#models.values()].map((cached) => cached.close()));
    this.#enclosing.disable();
    this.#context.pool.caches.delete(this);
    for (const result of results) if (result.status === 'rejected') throw result.reason;
  }

  #find(name: string): CachedModel {
    const cached = this.#models.get(text(name, 'name'));
    if (!cached) throw unknownModel(name, [...this.#models.keys()]);
    return cached;
  }
}
