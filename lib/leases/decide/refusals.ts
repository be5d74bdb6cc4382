// The errors for requests that are not granted.
import { messageOf, VramkitError } from '../../errors';
import { printable } from '../../text/printable';
import { formatBytes, formatDuration, plural } from '../../text/quantities';
import { isSlice } from '../model/devices';
import { MOST_WAITERS, type Waiter } from '../model/entries';
import { reservedBytes } from '../model/reservation';
import { msSince } from '../model/time';
import type { Reason, Refusal } from './admission';
import { describeBlockers, who } from './blockers';
import { describeReason, describeWanted, wantedBy } from './reasons';
import type { HostState } from './state';

const MOST_HOLDERS_NAMED = 8;

/** A line on the free memory of each device that the request may use. With `holders`, each device's leases follow. */
function deviceLines(waiter: Waiter, state: HostState, holders: boolean): string[] {
  return wantedBy(waiter, state.devices).flatMap(({ id, label, device: { memory } }) => {
    const free = memory
      ? `${formatBytes(memory.freeBytes)} free of ${formatBytes(memory.totalBytes)}`
      : 'memory unknown';
    const leases = holders
      ? state.entries.leases.filter(({ holdings }) => holdings.some(({ deviceId }) => deviceId === id))
      : [];
    const named = leases.slice(0, MOST_HOLDERS_NAMED).map((lease) => {
      const bytes = reservedBytes(lease.reservation);
      const heldFor = formatDuration(Math.max(0, msSince(lease.since, state.now)));
      const note = lease.holder === 'suspended' ? ', and is suspended or blocked' : '';
      const parent = state.nesting.parentOf(lease);
      const within = parent ? ` of the lease of ${who(parent, state)}` : '';
      return `    ${who(lease, state)} has held ${bytes === 0 ? 'it' : formatBytes(bytes)}${bytes === 0 ? '' : within} for ${heldFor}${note}`;
    });
    const more = leases.length > named.length ? [`    and ${leases.length - named.length} more`] : [];
    return [`  ${label}${state.snapshot.simulated ? ' (simulated)' : ''}: ${free}`, ...named, ...more];
  });
}

const joined = (lines: string[]) => lines.map(printable).join('\n');

export const queueFull = () =>
  new VramkitError(
    'QUEUE_FULL',
    `${MOST_WAITERS} requests are waiting already. Try later, or keep the backlog in a job queue.`,
  );

export const poolQueueFull = (maxWaiting: number) =>
  new VramkitError(
    'QUEUE_FULL',
    `there is no room now, and the pool lets only ${plural(maxWaiting, 'request')} wait (maxWaiting). Try later.`,
  );

export function refusalError(waiter: Waiter, refusal: Refusal, state: HostState): VramkitError {
  if (refusal.code === 'never-fits') return neverFits(waiter, refusal, state);
  const rivals = refusal.rivals.map((rival) => who(rival, state)).join(', ');
  if (!waiter.growth) return nestedDeadlock(waiter, rivals, state);
  const message =
    `waiting for ${describeWanted(waiter)} would never end: that needs memory of ${rivals}, which waits to grow into this ` +
    "lease's. The lease is as it was. Shrink or release it, and ask again.";
  return new VramkitError('RESIZE_DEADLOCK', joined([message, ...deviceLines(waiter, state, true)]));
}

function nestedDeadlock(waiter: Waiter, rivals: string, state: HostState): VramkitError {
  const [need, remedy] =
    waiter.reservation.kind === 'sized'
      ? [describeWanted(waiter), 'Call the models one after the other']
      : ['a card to itself while its size is unknown', 'Call it once by itself first, or give its vram as a size'];
  const message =
    `"${waiter.label}" was called from within another model's call, and would wait for ever. It needs ${need}, and ` +
    `does not fit beside ${rivals}, which cannot be unloaded while a call within waits. ${remedy}.`;
  return new VramkitError('NESTED_DEADLOCK', joined([message, ...deviceLines(waiter, state, true)]));
}

function neverFits(waiter: Waiter, reason: Extract<Refusal, { code: 'never-fits' }>, state: HostState): VramkitError {
  const { parent, largeEnough } = reason;
  let why =
    largeEnough === 0
      ? 'no device is that large, even when empty'
      : `only ${plural(largeEnough, 'device')} could hold it`;
  if (waiter.gpus > 1 && wantedBy(waiter, state.devices).some(isSlice))
    why = `${plural(largeEnough, 'whole card')} could hold it, and a process can use only one MIG slice`;
  if (waiter.growth) why = 'a lease grows on its own devices, and they are not that large';
  if (parent) {
    const held = `${formatBytes(reservedBytes(parent.reservation))} on ${plural(parent.holdings.length, 'GPU')}`;
    why = `it runs under ${who(parent, state)}, and must fit within that lease's ${held}`;
  }
  const margin = waiter.marginBytes > 0 && !parent ? ` and a margin of ${formatBytes(waiter.marginBytes)}` : '';
  const remedy = parent ? 'Ask for less, or enlarge the outer lease.' : 'Ask for less.';
  return new VramkitError(
    'NEVER_FITS',
    joined([
      `${describeWanted(waiter)}${margin} can never be granted: ${why}. ${remedy}`,
      ...deviceLines(waiter, state, false),
    ]),
  );
}

interface TimeoutFacts {
  timeoutMs: number;
  last: HostState;
  standing: { position: number; reason: Reason } | undefined;
  /** The error of the latest reading, if that reading failed. */
  failure: unknown;
}

export function acquireTimeout(waiter: Waiter, { timeoutMs, last, standing, failure }: TimeoutFacts): VramkitError {
  const isBlocked = standing && !('victims' in standing.reason) && describeBlockers(waiter, last).length > 0;
  const remedy = isBlocked ? 'End what is in its way' : 'Wait longer';
  const lines = [
    `${timeoutMs === 0 ? 'no room now' : `timed out after ${formatDuration(timeoutMs)} waiting`} for ${describeWanted(waiter)}. ${remedy}, or ask for less.`,
    standing
      ? `It was number ${standing.position} in the queue, and ${describeReason(waiter, standing.reason, last, timeoutMs === 0)}.`
      : 'No reading of the GPUs came in that time. The one before showed:',
    ...deviceLines(waiter, last, true),
    ...(failure === undefined ? [] : [`The latest reading failed: ${messageOf(failure)}`]),
  ];
  return new VramkitError('ACQUIRE_TIMEOUT', joined(lines), { cause: failure });
}
