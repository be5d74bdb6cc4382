// Admission's reasons, in words.
import { messageOf, VramkitError } from '../errors';
import { pidNamespace } from '../probe/process-tree';
import { printable } from '../text/printable';
import { formatBytes, formatDuration, plural } from '../text/quantities';
import type { Obstacle, Reason } from './admission';
import type { Claim, Waiter } from './entries';
import type { Survey } from './survey';
import { isSlice, type Unit } from './units';

const MOST_HOLDERS_NAMED = 8;

function who({ label, user, pid, pidNamespace: namespace }: Claim): string {
  const where = [user, namespace === pidNamespace() ? `pid ${pid}` : 'another PID namespace']
    .filter(Boolean)
    .join(', ');
  return `${label ? `"${label}"` : 'a job'} (${where})`;
}

function wish({ vramBytes, gpus, marginBytes, parentId }: Waiter): string {
  if (vramBytes === 0 && marginBytes === 0) return gpus === 1 ? 'a GPU' : `${gpus} GPUs`;
  const margin = marginBytes > 0 && !parentId ? ` and a margin of ${formatBytes(marginBytes)}` : '';
  return `${formatBytes(vramBytes)}${margin}${gpus === 1 ? '' : ` on each of ${gpus} GPUs`}`;
}

function describeObstacle(obstacle: Obstacle | undefined): string {
  switch (obstacle?.kind) {
    case undefined:
      return 'has room';
    case 'unreadable':
      return 'does not report its memory';
    case 'memory':
      return `has ${formatBytes(obstacle.availableBytes)} available`;
    case 'workers':
      return obstacle.limit === 1
        ? 'is in use, and not to be shared'
        : `has ${plural(obstacle.count, 'lease')}, and the limit is ${obstacle.limit}`;
    case 'drained':
      return `is kept for ${who(obstacle.forWaiter)}`;
  }
}

const wantedBy = (waiter: Waiter, units: Unit[]) => units.filter(({ key }) => waiter.devices.includes(key));

/** One line on why a request waits. */
export function describeReason(waiter: Waiter, reason: Reason, units: Unit[]): string {
  if (reason.code === 'max-workers')
    return `its pool already holds ${plural(reason.limit, 'lease')}, which is maxWorkers`;
  if (reason.code === 'never-fits') return `no device can hold ${wish(waiter)}`;
  const { obstacles, parent } = reason;
  const states = wantedBy(waiter, units).map(({ key, label }) => `${label} ${describeObstacle(obstacles.get(key))}`);
  const within = parent ? ` within the lease of ${who(parent)}` : '';
  return `needs ${wish(waiter)}${within}: ${states.join('; ') || 'none of its devices is listed'}`;
}

/** For each device that the request would take: its memory, and with `holders` who has it. */
function deviceLines(waiter: Waiter, { snapshot, units, entries, nowMs }: Survey, holders: boolean): string[] {
  return wantedBy(waiter, units).flatMap(({ key, label, device: { memory } }) => {
    const free = memory
      ? `${formatBytes(memory.freeBytes)} free of ${formatBytes(memory.totalBytes)}`
      : 'memory unknown';
    const leases = holders
      ? entries.leases.filter(({ holdings }) => holdings.some(({ device }) => device === key))
      : [];
    const named = leases.slice(0, MOST_HOLDERS_NAMED).map((lease) => {
      const what = lease.vramBytes === 0 ? 'it' : formatBytes(lease.vramBytes);
      return `    ${who(lease)} has held ${what} for ${formatDuration(Math.max(0, nowMs - lease.sinceMs))}`;
    });
    const more = leases.length > named.length ? [`    and ${leases.length - named.length} more`] : [];
    return [`  ${label}${snapshot.simulated ? ' (simulated)' : ''}: ${free}`, ...named, ...more];
  });
}

const joined = (lines: string[]) => lines.map(printable).join('\n');

export function neverFits(waiter: Waiter, reason: Extract<Reason, { code: 'never-fits' }>, last: Survey): VramkitError {
  const { parent, largeEnough } = reason;
  let why =
    largeEnough === 0
      ? 'no device is that large, even when empty'
      : `only ${plural(largeEnough, 'device')} could hold it`;
  if (waiter.gpus > 1 && wantedBy(waiter, last.units).some(isSlice))
    why = `${plural(largeEnough, 'whole card')} could hold it, and a process can use only one MIG slice`;
  if (parent) {
    const held = `${formatBytes(parent.vramBytes)} on ${plural(parent.holdings.length, 'GPU')}`;
    why = `it runs under ${who(parent)}, and must fit within that lease's ${held}`;
  }
  const remedy = parent ? 'Ask for less, or enlarge the outer lease.' : 'Ask for less.';
  return new VramkitError(
    'NEVER_FITS',
    joined([`${wish(waiter)} can never be granted: ${why}. ${remedy}`, ...deviceLines(waiter, last, false)]),
  );
}

export interface TimeoutFacts {
  timeoutMs: number;
  last: Survey;
  standing: { position: number; reason: Reason } | undefined;
  probeFailure: unknown;
}

export function acquireTimeout(
  waiter: Waiter,
  { timeoutMs, last, standing, probeFailure }: TimeoutFacts,
): VramkitError {
  const lines = [
    `${timeoutMs === 0 ? 'no room now' : `timed out after ${formatDuration(timeoutMs)} waiting`} for ${wish(waiter)}. Wait longer, or ask for less.`,
    standing
      ? `It was number ${standing.position} in the queue, and ${describeReason(waiter, standing.reason, last.units)}.`
      : 'No reading of the GPUs came in that time. The one before showed:',
    ...deviceLines(waiter, last, true),
    ...(probeFailure === undefined ? [] : [`The latest reading failed: ${messageOf(probeFailure)}`]),
  ];
  return new VramkitError('ACQUIRE_TIMEOUT', joined(lines), { cause: probeFailure });
}
