import type { Warning } from '../../errors';
import type { Demand } from '../../match/input';
import type { ClassNeeds } from '../job-class';
import { byRank, type Rank } from '../rank';
import { readClasses } from '../store/classes';
import type { Link } from '../store/link';
import { readQueueHeads } from '../store/queue-heads';
import type { ClassWorker } from './class-worker';

/** A job at or near the front of its class. */
export interface Head {
  classWorker: ClassWorker;
  rank: Rank;
}

interface ClassWorkersSettings {
  link: Link;
  /** Whether this worker's cards are simulated. It leaves the classes of the other kind alone. */
  simulated: boolean;
  open(classId: string, needs: ClassNeeds): ClassWorker;
  /** Whether this worker could run such a job if it were idle. */
  couldRun(demand: Demand): boolean;
  warn(warning: Warning): void;
}

/** A worker for each of the fleet's classes. */
export class ClassWorkers {
  readonly #settings: ClassWorkersSettings;
  readonly #classWorkers = new Map<string, ClassWorker>();
  #revision = '';
  #frozen = false;

  constructor(settings: ClassWorkersSettings) {
    this.#settings = settings;
  }

  /** Those whose jobs this worker could run. */
  get eligible(): ClassWorker[] {
    return [...this.#classWorkers.values()].filter(({ demand }) => this.#settings.couldRun(demand));
  }

  /**
   * `heads` has the next job of each eligible class, and `upcoming` the next `depth` of each, both best first.
   * `dueAtMs` is when a delayed job is next due.
   */
  async look(depth: number): Promise<{ heads: Head[]; upcoming: Head[]; dueAtMs: number }> {
    for (;;) {
      const classWorkers = this.eligible;
      const ids = classWorkers.map(({ classId }) => classId);
      const { revision, queueHeads } = await readQueueHeads(this.#settings.link, ids, depth);
      const due = classWorkers.flatMap(
        (classWorker, index) => queueHeads[index]?.dueIds.map((id) => classWorker.promote(id)) ?? [],
      );
      await Promise.all(due);
      if (revision !== this.#revision) await this.#catchUp(revision);
      else if (due.length === 0) {
        const first = (count: number) =>
          classWorkers
            .flatMap(
              (classWorker, index) =>
                queueHeads[index]?.next.slice(0, count).map((rank) => ({ classWorker, rank })) ?? [],
            )
            .sort((a, b) => byRank(a.rank, b.rank));
        return {
          heads: first(1),
          upcoming: first(depth),
          dueAtMs: Math.min(...queueHeads.map(({ dueAtMs }) => dueAtMs)),
        };
      }
    }
  }

  async close(): Promise<void> {
    this.#frozen = true;
    await Promise.all([...this.#classWorkers.values()].map((classWorker) => classWorker.bullmq.close(true)));
  }

  async #catchUp(revision: string): Promise<void> {
    const { link, simulated, open, warn } = this.#settings;
    const classes = (await readClasses(link, warn)).filter((known) => known.simulated === simulated);
    this.#revision = revision;
    if (this.#frozen) return;
    for (const { id, needs } of classes) if (!this.#classWorkers.has(id)) this.#classWorkers.set(id, open(id, needs));
    for (const [id, classWorker] of this.#classWorkers) {
      if (classes.some((known) => known.id === id)) continue;
      this.#classWorkers.delete(id);
      await classWorker.bullmq.close(true);
    }
    // BullMQ 5 holds a fetch until its worker is ready, which would start jobs out of order.
    await Promise.allSettled([...this.#classWorkers.values()].map(({ bullmq }) => bullmq.waitUntilReady()));
  }
}
