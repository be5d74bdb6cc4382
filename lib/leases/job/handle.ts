// The `Lease` object that users get. It only checks their arguments, and passes each call on to the `HeldLease`.
import { VramkitError } from '../../errors';
import { boolean, integer } from '../../options/check';
import { parseSize } from '../../options/size';
import type { Device } from '../../probe/types';
import type { Eviction } from '../model/entries';
import { reservedBytes } from '../model/reservation';
import { checkReleaseOptions, checkResizeOptions } from '../options';
import type { DeviceUsage, Lease } from '../types';
import type { HeldLease, LeaseContext } from './lease';

const holders = new WeakMap<object, HeldLease>();

export function handleFor(held: HeldLease, { spawnUnder }: LeaseContext): Lease {
  const { id, reservation } = held.grant.entry;
  const devices = held.grant.devices.map(({ device }) => structuredClone(device));
  const methods = {
    id,
    device: devices[0] as Device,
    devices,
    vramBytes: reservedBytes(reservation),
    attach: async (pid: number) => held.attach(integer(1)(pid, 'pid')),
    spawn: (command: string, args: readonly string[] = [], options = {}) => spawnUnder?.(held, command, args, options),
    markAllocated: () => held.markAllocated(),
    resize: async (size: unknown, options: unknown) =>
      held.resize(parseSize(size, 'size'), checkResizeOptions(options, 'options')),
    setIdle: async (idle: unknown) => held.setIdle(boolean(idle, 'idle')),
    usage: () => held.monitor.usage(),
    async release(options?: unknown) {
      // Users may pass `release` as an event listener, so an argument counts as options only if it has `freed`.
      const hasOptions = typeof options === 'object' && options !== null && 'freed' in options;
      let freed = false;
      try {
        freed = hasOptions && checkReleaseOptions(options, 'options').freed === true;
      } finally {
        held.release(undefined, freed);
      }
    },
    // Node has `Symbol.asyncDispose` only from 20.4.
    [Symbol.asyncDispose ?? Symbol.for('nodejs.asyncDispose')]: async () => held.release(),
  };
  const lease = Object.defineProperties(methods, {
    env: { get: () => held.env, enumerable: true },
    // `ended` is not enumerable, because reading it starts sampling, and copying or logging a lease must not do that.
    ended: { get: () => held.awaitEnd() },
  }) as unknown as Lease;
  holders.set(lease, held);
  return lease;
}

/** Adds a limit to a lease that has already been granted. The lease's `env` must not have been used yet. */
export function limitLease(lease: object): void {
  const held = holders.get(lease);
  if (!held)
    throw new VramkitError('LIMIT_UNAVAILABLE', 'the job cannot be limited: its pool is from another copy of vramkit.');
  if (!held.limit) held.startLimit({ kind: 'limit', required: true });
}

/** Whether a program that `lease.spawn` started may still be running under the lease. */
export const hasPrograms = (lease: object): boolean => Boolean(holders.get(lease)?.commands.size);

/** Releases a lease once the processes that were attached to it have ended. */
export function releaseAfterJob(lease: Pick<Lease, 'release'>): void {
  const held = holders.get(lease);
  if (held) held.releaseAfterJob();
  else void lease.release();
}

/** Says that the lease's job has finished loading, so that `settleMs` no longer applies to the lease. */
export const markSettled = (lease: Lease): void => holders.get(lease)?.amend({ settled: true });

/** Says whether the lease's memory is in a program that this process did not start. */
export const markExternal = (lease: Lease, external: boolean): void => holders.get(lease)?.amend({ external });

/** Tells waiters that an evictable lease has long been idle or is being unloaded. Undefined says that it is in use again. */
export const setEvictionStage = (lease: Lease, stage: Eviction['stage']): void =>
  holders.get(lease)?.setEvictionStage(stage);

/**
 * The most memory that the lease's job is known to have held so far. The figure never includes another lease's memory.
 */
export function peakOf(lease: Lease): DeviceUsage {
  const end = holders.get(lease)?.summary();
  return { usedBytes: end?.peakBytes ?? null, source: end?.peakSource ?? null };
}
