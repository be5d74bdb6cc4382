import * as check from '../options/check';
import { checkBackend } from './concurrency';
import { type ModelSlot, Slot } from './slot';

export interface WorkerCapacityOptions {
  workerId: string;
  /** The most tasks of all models together, until a snapshot reports another. */
  maxConcurrentTasks: number;
  /** Such as `cuda`; kept for the caller. */
  backend?: string | null;
  /** The models that are loaded, each as `engine:modelId`. */
  residentModels?: readonly string[] | ReadonlySet<string>;
  /** The clock that times zombies, in milliseconds. Default: `performance.now`. */
  now?: () => number;
}

export interface SlotOptions {
  engine: string;
  /** Empty for a slot that every model of the engine shares. */
  modelId: string;
  /** The most tasks at once. Default: 1. */
  concurrency?: number;
}

export interface ReleaseOptions {
  /** The task timed out and may still be running, so it goes on counting, as a zombie. Default: false. */
  zombie?: boolean;
  /** How long the zombie counts, kept within 1 minute and 1 hour. Default: 10 minutes. */
  zombieTtlMs?: number;
}

/** What a worker reports of itself in a heartbeat. */
export interface WorkerSnapshot {
  activeTasks: number;
  availableSlots: number;
  /** Each as `engine:modelId`. Left out, the last list stands. */
  residentModels?: readonly string[] | ReadonlySet<string>;
}

const MINUTE_MS = 60_000;
const PARK_MS = { shortest: MINUTE_MS, usual: 10 * MINUTE_MS, longest: 60 * MINUTE_MS };

const count = check.integer(0);
const residentModels: check.Check<Set<string>> = (value, field) =>
  new Set(check.arrayOf(check.name)(value instanceof Set ? [...value] : value, field));

const checkOptions = check.object(
  {
    workerId: check.name,
    maxConcurrentTasks: count,
    backend: checkBackend,
    residentModels,
    now: check.callback<() => number>(),
  },
  ['workerId', 'maxConcurrentTasks'],
);
const checkSlot = check.object({ engine: check.name, modelId: check.text, concurrency: count }, ['engine', 'modelId']);
const checkRelease = check.object({ zombie: check.boolean, zombieTtlMs: check.orInfinity(check.number(0)) });
const checkSnapshot = check.object({ activeTasks: count, availableSlots: count, residentModels }, [
  'activeTasks',
  'availableSlots',
]);
const checkTime = check.number();

function checkModel(engine: string, modelId: string): [string, string] {
  return [check.name(engine, 'engine'), check.text(modelId, 'modelId')];
}

/** Not `engine:modelId`, since either part may hold a colon. */
function keyOf(engine: string, modelId: string): string {
  return JSON.stringify(checkModel(engine, modelId));
}

/** A scheduler's picture of one remote worker. It does no I/O and starts no timer. */
export class WorkerCapacity {
  readonly workerId: string;
  readonly backend: string | null;
  readonly #now: () => number;
  readonly #slots = new Map<string, Slot>();
  #residentModels: Set<string>;
  #ceiling: number;
  // Not the sum over the slots: a heartbeat also counts tasks whose model we were never told.
  #activeTasks = 0;

  constructor(options: WorkerCapacityOptions) {
    const { now = () => performance.now(), ...given } = checkOptions(options, 'options');
    this.workerId = given.workerId;
    this.backend = given.backend ?? null;
    this.#now = () => checkTime(now(), 'options.now()');
    this.#residentModels = given.residentModels ?? new Set();
    this.#ceiling = given.maxConcurrentTasks;
  }

  /** The most tasks of all models together. */
  get maxConcurrentTasks(): number {
    return this.#ceiling;
  }

  get activeTasks(): number {
    return this.#activeTasks;
  }

  /** Tasks that timed out and still count. */
  get zombieTasks(): number {
    return this.#sum((slot) => slot.zombieTasks);
  }

  /** `maxConcurrentTasks` minus the active tasks and the zombies, and at least 0. */
  get availableSlots(): number {
    return Math.max(0, this.#ceiling - this.#activeTasks - this.zombieTasks);
  }

  /** Sets a model's own limit. Its running tasks and zombies stay counted. */
  setSlot(options: SlotOptions): void {
    const { engine, modelId, concurrency = 1 } = checkSlot(options, 'slot');
    const slot = this.#slots.get(keyOf(engine, modelId)) ?? this.#add(engine, modelId);
    slot.concurrency = concurrency;
  }

  /** The model's own slot, else its engine's shared one, else null. */
  slotFor(engine: string, modelId: string): ModelSlot | null {
    return this.#find(engine, modelId) ?? null;
  }

  /** Whether there is room under both the worker's limit and the model's. A model not seen before has no limit yet. */
  canAccept(engine: string, modelId: string): boolean {
    return this.#find(engine, modelId)?.availableSlots !== 0 && this.availableSlots > 0;
  }

  /** Whether the worker has reported the model as loaded. */
  isResident(engine: string, modelId: string): boolean {
    return this.#residentModels.has(checkModel(engine, modelId).join(':'));
  }

  /** Records a task, even past a limit: ask `canAccept` first. A model not seen before gets a limit of 1. */
  reserve(engine: string, modelId: string): void {
    (this.#find(engine, modelId) ?? this.#add(engine, modelId)).start(modelId);
    this.#activeTasks += 1;
  }

  /** Ends a task, or makes it a zombie. Returns false, and changes nothing, if the model has no task. */
  release(engine: string, modelId: string, options?: ReleaseOptions): boolean {
    const { zombie, zombieTtlMs = PARK_MS.usual } = checkRelease(options, 'options');
    const slot = this.#find(engine, modelId);
    if (!slot?.activeTasks) return false;
    if (zombie) slot.park(modelId, this.#now() + Math.min(Math.max(zombieTtlMs, PARK_MS.shortest), PARK_MS.longest));
    slot.finish(modelId);
    this.#activeTasks = Math.max(0, this.#activeTasks - 1);
    return true;
  }

  /**
   * Ends the model's zombie that would expire first, or returns false if it has none. Do not call it for one that has
   * expired already: that would free another's place.
   */
  reapZombie(engine: string, modelId: string): boolean {
    return this.#find(engine, modelId)?.reap() ?? false;
  }

  /** Forgets expired zombies, and returns how many. They stop counting even if you never call it. */
  expireZombies(): number {
    return this.#sum((slot) => slot.expire());
  }

  /**
   * Takes the worker's own counts. Their sum becomes `maxConcurrentTasks`, unless it is 0, and no model's count stays
   * above `activeTasks`. Zombies are kept, since to the worker one can look idle.
   */
  applySnapshot(snapshot: WorkerSnapshot): void {
    const { activeTasks, availableSlots, residentModels } = checkSnapshot(snapshot, 'snapshot');
    this.expireZombies();
    this.#activeTasks = activeTasks;
    this.#ceiling = activeTasks + availableSlots || this.#ceiling;
    this.#residentModels = residentModels ?? this.#residentModels;
    for (const slot of this.#slots.values()) slot.keepAtMost(activeTasks);
  }

  #find(engine: string, modelId: string): Slot | undefined {
    return this.#slots.get(keyOf(engine, modelId)) ?? this.#slots.get(keyOf(engine, ''));
  }

  #add(engine: string, modelId: string): Slot {
    const slot = new Slot(engine, modelId, this.#now);
    const shared = this.#find(engine, '');
    if (shared) slot.takeOverFrom(shared);
    this.#slots.set(keyOf(engine, modelId), slot);
    return slot;
  }

  #sum(each: (slot: Slot) => number): number {
    return [...this.#slots.values()].reduce((sum, slot) => sum + each(slot), 0);
  }
}
