// How much one process may still have on one memory from the leases that it has released, as a caching allocator does.
// A release raises the figure by the lease's size, and only readings lower it. Pure.
import type { ProcessId } from '../../process/index';
import {
  ceilingOf,
  type Holding,
  isSameProcess,
  type LeaseEntry,
  type Leftover,
  NOISE_BYTES,
  type Requester,
  sum,
} from '../model/entries';
import { type Moment, msSince } from '../model/time';
import type { MemoryUsage } from '../usage/memory-usage';
import { isMeasured } from '../usage/shares';
import type { Account } from './accounting';
import { leftoverOf, storable } from './leftovers';

const MOST_SURVIVORS = 100;
const MOST_RISES = 100;

const isOwn = (lease: LeaseEntry, holder: Requester) => lease.takenBy !== 'spawn' && isSameProcess(lease, holder);
const total = (sizes: Map<string, number>) => sum([...sizes.values()], (bytes) => bytes);

/** The unlisted memory that is put down to other processes, by lease or by cache. */
export function othersEstimates({ shares, cached }: MemoryUsage, holder: Requester): Map<string, number> {
  const leases = shares.filter((share) => !isMeasured(share) && !isOwn(share.lease, holder));
  const caches = [...cached].filter(([cache, { measured }]) => !measured && !isSameProcess(cache, holder));
  return new Map([
    ...leases.map(({ lease, usedBytes }) => [lease.id, usedBytes] as const),
    ...caches.map(([{ pid, pidNamespace }, { bytes }]) => [`${pid} ${pidNamespace}`, bytes] as const),
  ]);
}

/** The most that leases and their leftovers have without being listed, by any baseline. */
function growthAtMost({ references, levels }: MemoryUsage, { pidNamespace: here }: Requester): number {
  const growths = references.map(({ baseline, pidNamespace }) =>
    pidNamespace === here
      ? levels.unexplainedBytes - baseline.unexplainedBytes
      : levels.outsideBytes - baseline.outsideBytes,
  );
  return Math.max(0, ...growths);
}

/** A fall may be another process's. It undoes only what it matches: one rise, or all since an earlier level. */
function afterChange(rises: number[], changeBytes: number): number[] {
  if (changeBytes > 0) {
    const [first = 0, second = 0, ...rest] = rises;
    return [...(rises.length < MOST_RISES ? rises : [first + second, ...rest]), changeBytes];
  }
  const matches = (bytes: number) => Math.abs(bytes + changeBytes) <= Math.min(NOISE_BYTES, bytes / 10);
  let sinceBytes = 0;
  for (const [index, rise] of [...rises.entries()].reverse()) {
    sinceBytes += rise;
    if (matches(sinceBytes)) return rises.slice(0, index);
    if (matches(rise)) return rises.toSpliced(index, 1);
  }
  return rises;
}

export class CacheBound {
  /** Undefined once it is known to have nothing. */
  leftover: Leftover | undefined;
  /** The most that the process has had reserved at once. An allocator that reuses its memory keeps no more. */
  #reusedBytes = 0;
  /** The rises of unlisted memory while the process held leases, oldest first. */
  #rises: number[] = [];
  #last: { unlistedBytes: number; returningBytes: number; others: Map<string, number> } | undefined;
  /** The most that each of the others has been seen to have. */
  #othersAtMost = new Map<string, number>();
  #readingsSinceLease = Infinity;
  /** One reading can be torn, so the figure falls only as far as two in a row allow. */
  #lastEvidence = Infinity;

  /** `beside` are the process's other leases on this memory. */
  add(lease: LeaseEntry, holding: Holding, beside: LeaseEntry[], survivors: ProcessId[], now: Moment): void {
    const added = leftoverOf(lease, holding, 'cached', now);
    const before = this.leftover ?? { ...added, bytes: 0 };
    const grants = [before.grant, added.grant]
      .flatMap((grant) => grant ?? [])
      .sort((a, b) => msSince(b.since, a.since));
    const newest = grants.at(-1);
    const holderBytes = Math.min(...grants.map(({ baseline }) => baseline.holderBytes ?? 0));
    const stillKnown = before.survivors.filter((known) => !survivors.some(({ pid }) => pid === known.pid));
    this.leftover = {
      ...added,
      bytes: storable(before.bytes + added.bytes),
      grant: newest ? { since: newest.since, baseline: { ...newest.baseline, holderBytes } } : null,
      survivors: [...stillKnown, ...survivors].slice(-MOST_SURVIVORS),
    };
    this.#reusedBytes = Math.max(this.#reusedBytes, added.bytes + sum(beside, ceilingOf));
    this.#lastEvidence = before.bytes === 0 ? Infinity : this.#lastEvidence + added.bytes;
    this.#readingsSinceLease = 0;
  }

  /** Whether a reading shows that anyone has taken unlisted memory since the last. */
  seesRise(account: Account, holder: Requester): boolean {
    return this.#changeIn(account, othersEstimates(account.usage, holder)) > 0;
  }

  /** Takes in a reading made by the process itself. Returns whether the figure fell. */
  learn(account: Account, holder: Requester): boolean {
    const { usage } = account;
    const growth = growthAtMost(usage, holder);
    this.#follow(account, holder);

    const { leftover } = this;
    const seen = leftover && usage.cached.get(leftover);
    if (!leftover || !seen) return false; // the reading is from before the last release
    // Others' ups and downs would add up without end. More than it could reuse must show above the most that they had.
    const plausibleBytes = Math.max(this.#reusedBytes, growth - total(this.#othersAtMost));
    const evidence = seen.measured
      ? seen.bytes
      : Math.min(
          growth,
          sum(this.#rises, (rise) => rise),
          plausibleBytes,
        );
    const bytes = Math.max(evidence, this.#lastEvidence);
    this.#lastEvidence = evidence;
    if (bytes >= leftover.bytes) return false;
    this.leftover = bytes > NOISE_BYTES ? { ...leftover, bytes } : undefined;
    return true;
  }

  /** Of unlisted memory since the last reading. What has gone meanwhile hides as much of a rise. */
  #changeIn({ usage }: Account, others: Map<string, number>): number {
    const last = this.#last;
    if (!last) return usage.levels.unexplainedBytes;
    const goneBytes = last.returningBytes + sum([...last.others], ([id, bytes]) => (others.has(id) ? 0 : bytes));
    return usage.levels.unexplainedBytes - last.unlistedBytes + goneBytes;
  }

  #follow(account: Account, holder: Requester): void {
    const { usage, returningBytes } = account;
    const others = othersEstimates(usage, holder);
    const unlistedBytes = usage.levels.unexplainedBytes;
    if (usage.shares.some(({ lease }) => isOwn(lease, holder))) this.#readingsSinceLease = 0;
    if (this.#readingsSinceLease++ < 2) {
      this.#rises = afterChange(this.#rises, this.#changeIn(account, others));
    } else if (!this.leftover) {
      this.#rises = [];
      this.#reusedBytes = 0;
    }
    this.#last = { unlistedBytes, returningBytes, others };
    this.#othersAtMost = new Map(
      [...others].map(([id, bytes]) => [id, Math.max(bytes, this.#othersAtMost.get(id) ?? 0)]),
    );
  }
}
