// Whether one device takes one request: now, or once it has been drained. Pure.
import { type LeasableDevice, outOfService, takesOneProcess } from '../model/devices';
import { type Claim, isInProcess, isSameProcess, type LeaseEntry, sum, type Waiter } from '../model/entries';
import { reservedBytes } from '../model/reservation';
import { type Availability, type AvailableMemory, workerLimit } from './availability';

/** A request that names no size at all waits while less than this share of a card is free. */
export const LEAST_FREE_SHARE = 0.05;
/** A display server keeps a few MiB on every card. No CUDA context is that small. */
const SMALLEST_CONTEXT_BYTES = 64 * 1024 ** 2;

export type Obstacle =
  | { kind: 'unreadable' | 'needs-reset' | 'prohibited' | 'one-process' }
  | { kind: 'workers'; count: number; limit: number }
  /** `availableBytes` is less the margin. */
  | { kind: 'memory' | 'nearly-full'; availableBytes: number }
  | { kind: 'returning'; bytes: number }
  | { kind: 'drained'; forWaiter: Waiter };

/** A waiter, with the lease that it draws on. */
export interface Request {
  waiter: Waiter;
  parent: LeaseEntry | null;
}

export const marginOf = ({ waiter, parent }: Request) => (parent ? 0 : waiter.marginBytes);

/** What must be available, margin included. */
export function neededBytes(request: Request, { capacityBytes }: AvailableMemory): number {
  const { reservation } = request.waiter;
  const saysNothing = !request.parent && reservation.kind === 'unsized' && reservation.minFreeBytes === null;
  const asked = reservedBytes(reservation) + marginOf(request);
  return saysNothing ? Math.max(asked, LEAST_FREE_SHARE * capacityBytes) : asked;
}

type Asker = Pick<Claim, 'pid' | 'pidNamespace' | 'takenBy'>;

/** Whether two claims would be two processes on the card. */
function areTwoProcesses(holder: Claim | LeaseEntry, waiter: Asker): boolean {
  const isOwnWork = 'attached' in holder ? isInProcess(holder) : holder.takenBy !== 'spawn';
  return !isOwnWork || waiter.takenBy === 'spawn' || !isSameProcess(holder, waiter);
}

/** For a card that takes one process, and has no lease: whether another process than the waiter's is on it. */
function isOccupied({ device }: LeasableDevice, { account }: AvailableMemory, waiter: Asker): boolean {
  const contexts = (device.processes ?? []).filter(
    ({ usedBytes }) => (usedBytes ?? Infinity) >= SMALLEST_CONTEXT_BYTES,
  );
  const isThere =
    contexts.some(({ pid }) => pid === waiter.pid) ||
    [...account.usage.cached].some(([cache, { bytes }]) => bytes > 0 && isSameProcess(cache, waiter));
  if (isThere && waiter.takenBy !== 'spawn') return false;
  // An old driver counts its own reserve as used.
  const unlistedBytes = device.memory?.reservedBytes === null ? 0 : account.usage.levels.unexplainedBytes;
  return contexts.length > 0 || account.returningBytes > 0 || unlistedBytes >= SMALLEST_CONTEXT_BYTES;
}

/** Whether the card takes one process, and that is another than the asker's. */
export function takesNoOtherProcess(
  { device, memory, holders }: Availability,
  asker: Asker,
  parent: LeaseEntry | null,
): boolean {
  if (!memory || !takesOneProcess(device)) return false;
  if (holders.length > 0) return holders.some((holder) => areTwoProcesses(holder, asker));
  return !parent && isOccupied(device, memory, asker);
}

export function obstacleAt(offer: Availability, request: Request): Obstacle | null {
  const { device, memory, holders } = offer;
  const { waiter } = request;
  const closed = outOfService(device);
  if (closed) return { kind: closed };
  if (!memory) return { kind: 'unreadable' };
  const limit = workerLimit([...holders, waiter]);
  if (holders.length >= limit) return { kind: 'workers', count: holders.length, limit };
  if (takesNoOtherProcess(offer, waiter, request.parent)) return { kind: 'one-process' };
  if (waiter.reservation.kind === 'unsized' && memory.returningBytes > 0) {
    return { kind: 'returning', bytes: memory.returningBytes };
  }
  if (memory.availableBytes >= neededBytes(request, memory)) return null;
  const availableBytes = memory.availableBytes - marginOf(request);
  const kind = availableBytes < reservedBytes(waiter.reservation) ? 'memory' : 'nearly-full';
  return { kind, availableBytes: Math.max(0, availableBytes) };
}

/** Whether the device would take the request once all its leases had gone, but the residents and those in `staying`. */
export function couldGet({ device, memory, holders }: Availability, request: Request, staying?: Set<Claim>): boolean {
  if (!memory || outOfService(device)) return false;
  const left = holders.filter((holder) => holder.resident || staying?.has(holder));
  if (left.length >= workerLimit([...left, request.waiter])) return false;
  if (takesOneProcess(device)) {
    const isTaken = holders.length + memory.returningBytes === 0 && isOccupied(device, memory, request.waiter);
    if (isTaken || left.some((holder) => areTwoProcesses(holder, request.waiter))) return false;
  }
  const hasNothingToGain = staying && left.length === holders.length && memory.account.returningBytes === 0;
  if (hasNothingToGain) return memory.availableBytes >= neededBytes(request, memory);
  const usedBy = (holder: Claim) => memory.account.usage.shares.find(({ lease }) => lease === holder)?.usedBytes ?? 0;
  const stayingBytes = sum(left, (holder) =>
    holder.resident ? 0 : Math.max(reservedBytes(holder.reservation), usedBy(holder)),
  );
  return memory.drainedBytes - stayingBytes >= neededBytes(request, memory);
}
