// What the ledger holds, as plain data. docs/leases.md gives the same as a file format.

/** A process, named so that a reused pid cannot pass for it. */
export interface Root {
  pid: number;
  startTicks: number | null;
}

/** What a request is, both while it waits and once it is granted. */
export interface Claim {
  id: string;
  poolId: string;
  label: string | null;
  user: string | null;
  /** Who asked. It means something only within `pidNamespace`. */
  pid: number;
  pidNamespace: string;
  /** Reserved on each of its devices. */
  vramBytes: number;
  workersPerDevice: number | null;
  resident: boolean;
  /** The lease that it was asked for under. */
  parentId: string | null;
  /** When it began to wait, or was granted. Milliseconds since 1970. */
  sinceMs: number;
}

export interface Waiter extends Claim {
  priority: number;
  /** Orders requests that one process made within a millisecond. */
  serial: number;
  /** Whether it gave `vram`, and so wants the tightest fit. */
  sized: boolean;
  gpus: number;
  /** The keys of the devices that it would take. */
  devices: string[];
  marginBytes: number;
  backfillMs: number;
  maxWorkers: number | null;
}

/** Where a device's memory stood at a grant, with what leases had allocated taken out. */
export interface Baseline {
  /** In use outside every lease. */
  outsideBytes: number;
  /** The part of that which no visible process explained. */
  unexplainedBytes: number;
  /** What the holder's own process tree had before the first of its leases there. */
  holderBytes: number | null;
}

export interface Holding extends Baseline {
  device: string;
  bank: string;
}

export interface LeaseEntry extends Claim {
  holdings: Holding[];
  /** Made to start a command: the holder's own memory is never this lease's. */
  spawned: boolean;
  attached: Root[];
  allocated: boolean;
}

/** Memory of a job that has just ended, which the driver may not have given back yet. */
export interface Returning {
  bank: string;
  bytes: number;
  sinceMs: number;
}

export interface Entries {
  leases: LeaseEntry[];
  waiters: Waiter[];
  returning: Returning[];
}

/** How long after an exit memory may still be on its way back. */
export const RETURN_MS = 2000;

export const MOST_WAITERS = 10_000;
export const MOST_ATTACHED = 1000;
export const LONGEST_LABEL = 200;

/** Higher priority first, then arrival. */
export function inQueueOrder(a: Waiter, b: Waiter): number {
  return b.priority - a.priority || a.sinceMs - b.sinceMs || a.serial - b.serial || (a.id < b.id ? -1 : 1);
}

/** Whether the lease's memory is that of the process that holds it. */
export function isInProcess(lease: LeaseEntry): boolean {
  return !lease.spawned && lease.attached.length === 0;
}

/** For each lease, the outermost live one that it is nested in, or itself. */
export function outermost(leases: LeaseEntry[]): Map<string, LeaseEntry> {
  const byId = new Map(leases.map((lease) => [lease.id, lease]));
  const climb = (lease: LeaseEntry): LeaseEntry => {
    let top = lease;
    for (let steps = 0; steps <= leases.length; steps++) {
      const parent = top.parentId === null ? undefined : byId.get(top.parentId);
      if (!parent) return top;
      top = parent;
    }
    return lease; // a circle, which only a forged entry makes
  };
  return new Map(leases.map((lease) => [lease.id, climb(lease)]));
}

/** What ending this lease may leave on its way back. */
export function returningFrom(lease: LeaseEntry, nowMs: number): Returning[] {
  const bytes = lease.vramBytes || Number.MAX_SAFE_INTEGER;
  return lease.holdings.map(({ bank }) => ({ bank, bytes, sinceMs: nowMs }));
}
