// Writes what a pool learns from its readings into the ledger, for other processes: its own leases' usage, and the
// floor, which is the memory in use that belongs to no lease and no listed process.
import { type Account, isSameFloor } from '../decide/account';
import { agree, readingsToTrust } from '../decide/confirmation';
import type { HostState } from '../decide/state';
import type { Host } from '../host-state';
import { holdingOn, NOISE_BYTES, type Report, withHolding } from '../model/entries';
import { storeFloors } from '../queue/commit';

/** The most leases of one process that a report names. Other PID namespaces treat any further leases as unmeasured. */
const MOST_REPORTED = 100;

const isSameReport = (a: Report, b: Report | null | undefined) =>
  b &&
  Math.abs(a.usedBytes - b.usedBytes) <= NOISE_BYTES &&
  Math.abs(a.cardUsedBytes - b.cardUsedBytes) <= NOISE_BYTES &&
  a.leaseIds.join() === b.leaseIds.join();

export class Publisher {
  readonly #host: Host;
  /** By memory id: the latest reading, and how many readings in a row have agreed with it. */
  readonly #latest = new Map<string, { account: Account; readings: number }>();

  constructor(host: Host) {
    this.#host = host;
  }

  /** Publishes a reading, if enough readings have agreed with it. Throws if the ledger cannot be read. */
  note(state: HostState): void {
    for (const [memoryId, account] of state.accounts) {
      const before = this.#latest.get(memoryId);
      const readings = before && agree(account, before.account) ? before.readings + 1 : 1;
      this.#latest.set(memoryId, { account, readings });
      if (readings < readingsToTrust(account)) continue;
      this.#report(account);
      this.#storeFloor(account, state);
      this.#forgetReleases(account, state);
    }
  }

  /**
   * Writes the usage of this pool's leases. Leases that share a process have one report, which is stored with the
   * oldest of them, so that each pool writes only its own files.
   */
  #report({ bundles, group, view: { memoryId, usedBytes: cardUsedBytes } }: Account): void {
    const { ledger } = this.#host;
    const put = (id: string, report: Report | null) => {
      const lease = ledger.lease(id);
      const old = lease && holdingOn(lease, memoryId)?.report;
      if (lease && (report ? !isSameReport(report, old) : old))
        ledger.putLease(withHolding(lease, memoryId, { report }));
    };
    for (const { leases, usedBytes, source } of bundles) {
      const leaseIds = leases.slice(0, MOST_REPORTED).map(({ id }) => id);
      if (leaseIds[0] && source === 'driver') put(leaseIds[0], { leaseIds, usedBytes, cardUsedBytes });
    }
    for (const { id } of group) put(id, null);
  }

  #storeFloor(account: Account, state: HostState): void {
    const { floor, shares, view } = account;
    const isUnused = shares.size + view.leftovers.length === 0;
    if (view.stored ? !isSameFloor(floor, view.stored, NOISE_BYTES) : !isUnused)
      storeFloors(this.#host.ledger, [account], state);
  }

  /**
   * Forgets each release whose memory is no longer in the stored floor, which is then back where it was before that
   * lease.
   */
  #forgetReleases({ lastFloorBytes, view }: Account, { entries }: HostState): void {
    for (const release of view.releases) {
      const isSeen = !entries.leases.some(({ id }) => id === release.leaseId) && entries.readAtMs > release.atMs;
      if (isSeen && lastFloorBytes <= release.floorBytes + NOISE_BYTES) this.#host.observer.releases.delete(release);
    }
  }
}
