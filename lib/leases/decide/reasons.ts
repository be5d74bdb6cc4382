// Writes the messages that say why a request waits.
import { setting } from '../../text/advice';
import { formatBytes, plural } from '../../text/quantities';
import type { LeasableDevice } from '../model/devices';
import { isSameProcess, type Waiter } from '../model/entries';
import { reservedBytes } from '../model/reservation';
import type { Reason } from './admission';
import { availabilityWithin } from './availability';
import { describeBlockers, who } from './blockers';
import { fitsOnceDrained, type Obstacle } from './obstacles';
import type { HostState } from './state';

/** Says what a request asks for, such as `8 GiB on each of 2 GPUs`. The margin is not included. */
export function describeWanted({ reservation, gpus, growth }: Waiter): string {
  if (growth) return `a new size of ${formatBytes(growth.toBytes)}`;
  const bytes = reservedBytes(reservation);
  if (bytes === 0) return gpus === 1 ? 'a GPU' : `${gpus} GPUs`;
  return `${formatBytes(bytes)}${gpus === 1 ? '' : ` on each of ${gpus} GPUs`}`;
}

export const OUT_OF_SERVICE = {
  'needs-reset': 'needs a reset',
  prohibited: 'is in compute mode Prohibited',
};

function describeObstacle(obstacle: Obstacle | undefined, waiter: Waiter, state: HostState): string {
  switch (obstacle?.kind) {
    case undefined:
      return 'has room';
    case 'unreadable':
      return 'does not report its memory';
    case 'needs-reset':
    case 'prohibited':
      return OUT_OF_SERVICE[obstacle.kind];
    case 'one-process':
      return 'takes one process at a time (Exclusive_Process), and has one';
    case 'memory': {
      const afterMargin = obstacle.marginBytes > 0 ? ` after a margin of ${formatBytes(obstacle.marginBytes)}` : '';
      return `has ${formatBytes(obstacle.availableBytes)} available${afterMargin}`;
    }
    case 'too-full':
      return `has only ${formatBytes(obstacle.availableBytes)} available, under ${obstacle.share * 100}% of it`;
    case 'returning':
      return `is still getting ${formatBytes(obstacle.bytes)} back from a job that has ended`;
    case 'workers':
      return obstacle.limit === 1
        ? 'is in use, and not to be shared'
        : `has ${plural(obstacle.count, 'lease')}, and the limit is ${obstacle.limit}`;
    case 'other-version':
      return `is in use by ${who(obstacle.lease, state)}, under another version of vramkit, which shares no card with this one`;
    case 'drained': {
      const { priority } = obstacle.forWaiter;
      const outranks = priority > waiter.priority ? `, which has the higher priority ${priority}` : '';
      return `is kept for ${who(obstacle.forWaiter, state)}${outranks}`;
    }
  }
}

export const wantedBy = (waiter: Waiter, devices: LeasableDevice[]) =>
  devices.filter(({ id }) => waiter.devices.includes(id));

/** Says in one line why a request waits. */
export function describeReason(waiter: Waiter, reason: Reason, state: HostState, triesOnce = false): string {
  const own = describeOwnObstacle(waiter, reason, state);
  const hint = own ? `. ${own}` : '';
  if (reason.code === 'max-workers')
    return `its pool already holds ${plural(reason.limit, 'lease')}, which is maxWorkers${hint}`;
  const { obstacles, parent } = reason;
  const states = wantedBy(waiter, state.devices).map(
    ({ id, label }) => `${label} ${describeObstacle(obstacles.get(id), waiter, state)}`,
  );
  const leaving = reason.victims?.map((victim) => who(victim, state)).join(', ');
  const asked = leaving
    ? `. ${triesOnce ? 'If it waited, these would be asked to leave' : 'Asked to leave for it'}: ${leaving}`
    : '';
  const blockers = reason.victims ? '' : describeBlockers(waiter, state).join('; ');
  const inTheWay = blockers && `. In its way: ${blockers}`;
  const within = parent ? ` within the lease of ${who(parent, state)}` : '';
  return `needs ${describeWanted(waiter)}${within}: ${states.join('; ') || 'none of its devices is listed'}${asked || inTheWay + unsizedHint(waiter, obstacles)}${hint}`;
}

/**
 * Advice for a job with no size, as on its first run under `auto`, which can wait even though plenty of memory is free.
 */
function unsizedHint({ reservation, workersPerDevice }: Waiter, obstacles: Map<string, Obstacle>): string {
  const kinds = [...obstacles.values()].map(({ kind }) => kind);
  if (kinds.includes('too-full'))
    return `. To start with less, give ${setting('--vram or --min-free', 'vram or minFree')}`;
  const wantsWholeCard = reservation.kind === 'unsized' && workersPerDevice === 1;
  return wantsWholeCard && kinds.includes('workers')
    ? '. With no size known, it waits for a card to itself; give it a size to share one'
    : '';
}

const WITHIN_USE =
  'It was made within pool.use, and cannot be granted while this process holds that lease. Ask for both at once, or for the second after the first';

/**
 * If only the requesting process itself can make room for its request, gives the cause and the remedy. Otherwise null.
 */
export function describeOwnObstacle(waiter: Waiter, reason: Reason, state: HostState): string | null {
  if (waiter.growth || 'victims' in reason || !isSameProcess(waiter, state.observer)) return null;
  const enclosing = state.entries.leases.filter(({ id }) => waiter.enclosingIds.includes(id));
  if (reason.code === 'max-workers') {
    return enclosing.filter(({ poolId }) => poolId === waiter.poolId).length >= reason.limit ? WITHIN_USE : null;
  }
  const hasCache = [...state.accounts.values()].some(({ ownCacheBytes }) => ownCacheBytes > 0);
  if (enclosing.length === 0 && !hasCache) return null;

  const request = { waiter, parent: reason.parent };
  const offers = [...availabilityWithin(reason.parent, state).values()].filter(({ device }) =>
    waiter.devices.includes(device.id),
  );
  const isEnough = (fitting: unknown[]) => fitting.length >= waiter.gpus;
  if (isEnough(offers.filter((offer) => fitsOnceDrained(offer, request, new Set(enclosing))))) return null;
  if (isEnough(offers.filter((offer) => fitsOnceDrained(offer, request)))) return WITHIN_USE;

  for (const { memory } of reason.parent ? [] : offers) {
    if (!memory) continue;
    memory.drainedBytes += memory.account.ownCacheBytes;
    memory.availableBytes += memory.account.ownCacheBytes;
  }
  const cacheBytes = offers.flatMap(
    (offer) => (fitsOnceDrained(offer, request) && offer.memory?.account.ownCacheBytes) || [],
  );
  if (cacheBytes.length === 0 || !isEnough(offers.filter((offer) => fitsOnceDrained(offer, request)))) return null;
  return (
    `It would fit but for ${formatBytes(Math.max(...cacheBytes))} that this process keeps there outside any lease, as a ` +
    'caching allocator does. Free that memory, or hold one resident lease for as long as it is kept'
  );
}
