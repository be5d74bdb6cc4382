import type { Warning } from '../../errors';
import type { Demand } from '../../match/input';
import type { ClassNeeds } from '../job-class';
import { byRank, type Rank } from '../rank';
import { readClasses } from '../store/classes';
import { readFronts } from '../store/fronts';
import type { Link } from '../store/link';
import type { Lane } from './lane';

/** A job at or near the front of its class. */
export interface Head {
  lane: Lane;
  rank: Rank;
}

export interface LanesSettings {
  link: Link;
  open(classId: string, needs: ClassNeeds): Lane;
  /** Whether this worker could run such a job if it were idle. */
  couldRun(demand: Demand): boolean;
  warn(warning: Warning): void;
}

/** A lane for each of the fleet's classes. */
export class Lanes {
  readonly #settings: LanesSettings;
  readonly #lanes = new Map<string, Lane>();
  #revision = '';
  #frozen = false;

  constructor(settings: LanesSettings) {
    this.#settings = settings;
  }

  /** Those whose jobs this worker could run. */
  get eligible(): Lane[] {
    return [...this.#lanes.values()].filter(({ demand }) => this.#settings.couldRun(demand));
  }

  /**
   * `heads` has the next job of each eligible class, and `upcoming` the next `depth` of each, both best first.
   * `dueAtMs` is when a delayed job is next due.
   */
  async look(depth: number): Promise<{ heads: Head[]; upcoming: Head[]; dueAtMs: number }> {
    for (;;) {
      const lanes = this.eligible;
      const ids = lanes.map(({ classId }) => classId);
      const { revision, fronts } = await readFronts(this.#settings.link, ids, depth);
      const due = lanes.flatMap((lane, index) => fronts[index]?.dueIds.map((id) => lane.promote(id)) ?? []);
      await Promise.all(due);
      if (revision !== this.#revision) await this.#catchUp(revision);
      else if (due.length === 0) {
        const first = (count: number) =>
          lanes
            .flatMap((lane, index) => fronts[index]?.next.slice(0, count).map((rank) => ({ lane, rank })) ?? [])
            .sort((a, b) => byRank(a.rank, b.rank));
        return { heads: first(1), upcoming: first(depth), dueAtMs: Math.min(...fronts.map(({ dueAtMs }) => dueAtMs)) };
      }
    }
  }

  async close(): Promise<void> {
    this.#frozen = true;
    await Promise.all([...this.#lanes.values()].map((lane) => lane.worker.close(true)));
  }

  async #catchUp(revision: string): Promise<void> {
    const { link, open, warn } = this.#settings;
    const classes = await readClasses(link, warn);
    this.#revision = revision;
    if (this.#frozen) return;
    for (const { id, needs } of classes) if (!this.#lanes.has(id)) this.#lanes.set(id, open(id, needs));
    for (const [id, lane] of this.#lanes) {
      if (classes.some((known) => known.id === id)) continue;
      this.#lanes.delete(id);
      await lane.worker.close(true);
    }
    // BullMQ 5 holds a fetch until its worker is ready, which would start jobs out of order.
    await Promise.allSettled([...this.#lanes.values()].map(({ worker }) => worker.waitUntilReady()));
  }
}
