/** One model's share of a worker: a view that follows later changes. */
export interface ModelSlot {
  readonly engine: string;
  /** Empty when the slot stands for every model of its engine. */
  readonly modelId: string;
  /** The most tasks at once, zombies included. */
  readonly concurrency: number;
  readonly activeTasks: number;
  readonly zombieTasks: number;
  /** Room under `concurrency` alone, whatever the worker's ceiling. */
  readonly availableSlots: number;
}

/** A slot's books. Each entry names its model, so that it can follow a model that gets a slot of its own. */
export class Slot implements ModelSlot {
  readonly engine: string;
  readonly modelId: string;
  concurrency = 1;
  readonly #now: () => number;
  #running: string[] = [];
  /** The first to end comes first. */
  #parks: { modelId: string; untilMs: number }[] = [];

  constructor(engine: string, modelId: string, now: () => number) {
    this.engine = engine;
    this.modelId = modelId;
    this.#now = now;
  }

  get activeTasks(): number {
    return this.#running.length;
  }

  get zombieTasks(): number {
    return this.#parks.length - this.#dueParks();
  }

  get availableSlots(): number {
    return Math.max(0, this.concurrency - this.activeTasks - this.zombieTasks);
  }

  start(modelId: string): void {
    this.#running.push(modelId);
  }

  finish(modelId: string): void {
    this.#running.splice(Math.max(0, this.#running.indexOf(modelId)), 1);
  }

  keepAtMost(count: number): void {
    this.#running.splice(0, this.#running.length - count);
  }

  park(modelId: string, untilMs: number): void {
    this.#parks.push({ modelId, untilMs });
    this.#parks.sort((a, b) => a.untilMs - b.untilMs);
  }

  /** Which zombie ended is not known. Dropping the park that ends first leaves the others covered. */
  reap(): boolean {
    return this.#parks.splice(this.#dueParks(), 1).length > 0;
  }

  expire(): number {
    return this.#parks.splice(0, this.#dueParks()).length;
  }

  /** Takes this model's tasks and parks out of its engine's shared slot. */
  takeOverFrom(shared: Slot): void {
    this.#running = shared.#running.filter((modelId) => modelId === this.modelId);
    shared.#running = shared.#running.filter((modelId) => modelId !== this.modelId);
    this.#parks = shared.#parks.filter(({ modelId }) => modelId === this.modelId);
    shared.#parks = shared.#parks.filter(({ modelId }) => modelId !== this.modelId);
  }

  #dueParks(): number {
    const nowMs = this.#now();
    return this.#parks.filter(({ untilMs }) => untilMs <= nowMs).length;
  }
}
