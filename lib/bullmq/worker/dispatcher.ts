// The worker's loop: look at the front of each class, get a lease, and only then fetch a job.
import { codeOf } from '../../errors';
import type { Link } from '../store/link';
import { wakeClasses } from '../store/markers';
import type { ClassWorker } from './class-worker';
import type { ClassWorkers, Head } from './class-workers';
import type { Choice, Placement } from './placement';
import type { Slots } from './slots';
import { WorkSignal } from './work-signal';

/** While jobs wait that this worker cannot take, or after an error. */
const RETRY_MS = 1000;
const AFTER_NEVER_FITS_MS = 60_000;
/** For a limit that does not say when it ends, such as a queue's global concurrency. */
const WITHHELD_MS = 100;
/** Jobs that start together wait for each other, which past a few costs more than their shared reading saves. */
const MOST_STARTS_AT_ONCE = 4;

interface DispatcherSettings {
  workerId: string;
  link: Link;
  classWorkers: ClassWorkers;
  placement: Placement;
  slots: Slots;
  /** How often an idle worker looks, in case a marker was lost. */
  idlePollMs: number;
  report(error: unknown): void;
}

export class Dispatcher {
  readonly #settings: DispatcherSettings;
  readonly #workSignal: WorkSignal;
  /** Fetches under way, and jobs whose outcome is not recorded yet. */
  readonly #unfinished = new Set<Promise<unknown>>();
  readonly #restsUntil = new WeakMap<ClassWorker, number>();
  /** The job that was at the front when a fetch came back empty. */
  readonly #missed = new WeakMap<ClassWorker, string>();
  #dueAtMs = Infinity;
  #woken = false;
  #endSleep: (() => void) | undefined;
  #stopped = false;

  constructor(settings: DispatcherSettings) {
    this.#settings = settings;
    this.#workSignal = new WorkSignal(settings.link, settings.workerId, () => this.wake(), settings.report);
  }

  async run(): Promise<void> {
    while (!this.#stopped) {
      this.#woken = false;
      const sleepMs = await this.#pass().catch((error) => {
        this.#settings.report(error);
        this.#woken = false;
        return RETRY_MS;
      });
      if (sleepMs <= 0 || this.#woken || this.#stopped) continue;
      await new Promise<void>((resolve) => {
        const timer = setTimeout(resolve, sleepMs);
        this.#endSleep = () => resolve(clearTimeout(timer));
      });
    }
  }

  wake(): void {
    this.#woken = true;
    this.#endSleep?.();
  }

  /** No lease or no job was to be had for this class, so leave it to other workers for a while. */
  refused(classWorker: ClassWorker, error: unknown): void {
    const restMs = codeOf(error) === 'NEVER_FITS' ? AFTER_NEVER_FITS_MS : RETRY_MS;
    this.#restsUntil.set(classWorker, Date.now() + restMs);
    this.#settings.report(error);
  }

  /** Takes no more jobs. Settles when those that it has are recorded. */
  async stop(): Promise<void> {
    this.#stopped = true;
    this.#settings.placement.close();
    this.wake();
    while (this.#unfinished.size > 0) await Promise.allSettled(this.#unfinished);
  }

  /** Starts the next jobs, if it can. Returns how long to sleep, unless woken. */
  async #pass(): Promise<number> {
    const { link, classWorkers, placement, slots, idlePollMs } = this.#settings;
    const dueInMs = () => Math.max(1, this.#dueAtMs - Date.now());
    if (
      slots.free === 0 &&
      !placement.hasPending &&
      this.#workSignal.wokenFor.size === 0 &&
      this.#dueAtMs > Date.now()
    ) {
      return Math.min(idlePollMs, dueInMs());
    }

    const wokenFor = [...this.#workSignal.wokenFor];
    this.#workSignal.wokenFor.clear();
    const depth = placement.hasPending ? 1 : Math.max(1, Math.min(slots.free, MOST_STARTS_AT_ONCE));
    const { heads, upcoming, dueAtMs } = await classWorkers.look(depth);
    this.#dueAtMs = dueAtMs;
    await this.#restWithheld(heads);
    const restsLeftMs = heads.map(({ classWorker }) => (this.#restsUntil.get(classWorker) ?? 0) - Date.now());
    const ready = heads.filter((_, index) => (restsLeftMs[index] as number) <= 0);
    placement.keepPendingFor(ready);
    const hadSlot = slots.free > 0;
    if (!hadSlot) placement.giveBack(ready);
    const row = upcoming
      .filter(({ classWorker }) => ready.some((head) => head.classWorker === classWorker))
      .slice(0, depth);
    const chosen = hadSlot ? await this.#choose(ready, row) : [];
    await Promise.all(chosen.map((choice) => this.#track(this.#take(choice))));

    // A job that we were woken for and have not taken must wake the next worker.
    const waiting = heads.map(({ classWorker }) => classWorker.classId);
    const left = wokenFor.filter(
      (id) => waiting.includes(id) && !chosen.some(({ head }) => head.classWorker.classId === id),
    );
    await wakeClasses(link, left);
    if (chosen.length > 0 || this.#stopped) return 0;
    if (hadSlot)
      this.#workSignal.listen(
        classWorkers.eligible.flatMap(({ classId }) => (waiting.includes(classId) ? [] : classId)),
      );
    return Math.min(idlePollMs, dueInMs(), ...restsLeftMs.map((ms) => (ms > 0 ? ms : RETRY_MS)));
  }

  async #choose(heads: Head[], upcoming: Head[]): Promise<Choice[]> {
    const { placement } = this.#settings;
    const several = await placement.chooseSeveral(upcoming);
    const one = several.length > 0 ? undefined : await placement.choose(heads);
    return one ? [one] : several;
  }

  /** A job that is still at the front after an empty fetch is held back by one of BullMQ's limits. */
  async #restWithheld(heads: Head[]): Promise<void> {
    for (const { classWorker, rank } of heads) {
      const withheld = this.#missed.get(classWorker) === rank.id;
      this.#missed.delete(classWorker);
      if (withheld) this.#restsUntil.set(classWorker, ((await classWorker.limitedForMs()) || WITHHELD_MS) + Date.now());
    }
  }

  async #take({ head: { classWorker, rank }, lease }: Choice): Promise<void> {
    const { slots, report } = this.#settings;
    let started = false;
    try {
      const job = this.#stopped ? undefined : await classWorker.fetch();
      if (!job) return void this.#missed.set(classWorker, rank.id);
      started = true;
      const running = slots.run(classWorker, job, lease).catch(report);
      // One that has gone back to the queue may have set no marker.
      void this.#track(running).then(() => job.finishedOn || this.wake());
    } catch (error) {
      this.refused(classWorker, error);
    } finally {
      if (!started) await lease.release();
    }
  }

  #track(work: Promise<void>): Promise<void> {
    this.#unfinished.add(work);
    return work.finally(() => this.#unfinished.delete(work));
  }
}
