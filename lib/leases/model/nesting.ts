import type { Claim, LeaseEntry } from './entries';

export const oldestFirst = (a: LeaseEntry, b: LeaseEntry) => a.since.clockMs - b.since.clockMs;

/** Which leases are nested in which. A lease whose outer leases have all ended counts as not nested. */
export class Nesting {
  readonly #byId: Map<string, LeaseEntry>;
  readonly #children = new Map<LeaseEntry | null, LeaseEntry[]>();

  constructor(leases: LeaseEntry[]) {
    this.#byId = new Map(leases.toSorted(oldestFirst).map((lease) => [lease.id, lease]));
    for (const lease of this.#byId.values()) {
      const parent = this.#isInCircle(lease) ? null : this.parentOf(lease);
      const siblings = this.#children.get(parent) ?? [];
      siblings.push(lease);
      this.#children.set(parent, siblings);
    }
  }

  parentOf({ parentId, outerIds }: Pick<Claim, 'parentId' | 'outerIds'>): LeaseEntry | null {
    if (parentId === null) return null;
    return this.#byId.get([parentId, ...outerIds].find((id) => this.#byId.has(id)) ?? '') ?? null;
  }

  /** The outermost lease that contains `lease`, or `lease` itself if it is not nested. */
  outermost(lease: LeaseEntry): LeaseEntry {
    const parent = this.#isInCircle(lease) ? null : this.parentOf(lease);
    return parent ? this.outermost(parent) : lease;
  }

  /** The leases nested directly in `parent`, oldest first. For null, the leases that are not nested. */
  childrenOf(parent: LeaseEntry | null): LeaseEntry[] {
    return this.#children.get(parent) ?? [];
  }

  /** A lease and every lease nested in it, at any depth. */
  familyOf(lease: LeaseEntry): LeaseEntry[] {
    return [lease, ...this.childrenOf(lease).flatMap((child) => this.familyOf(child))];
  }

  /** Whether following the lease's parents never ends. Only a forged ledger entry can cause that. */
  #isInCircle(lease: LeaseEntry): boolean {
    let above = this.parentOf(lease);
    for (let steps = 0; above && steps < this.#byId.size; steps++) above = this.parentOf(above);
    return above !== null;
  }
}
