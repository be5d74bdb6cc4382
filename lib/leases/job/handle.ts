// The lease as its user has it: a small object that checks its arguments, and passes each call on.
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
      // `release` may be passed as a listener, so an argument that has no `freed` is not taken for options.
      const hasOptions = typeof options === 'object' && options !== null && 'freed' in options;
      let freed = false;
      try {
        freed = hasOptions && checkReleaseOptions(options, 'options').freed === true;
      } finally {
        held.release(undefined, freed);
      }
    },
    // Node gained the symbol in 20.4.
    [Symbol.asyncDispose ?? Symbol.for('nodejs.asyncDispose')]: async () => held.release(),
  };
  const lease = Object.defineProperties(methods, {
    env: { get: () => held.env, enumerable: true },
    // Not enumerable, since reading it starts the sampling.
    ended: { get: () => held.awaitEnd() },
  }) as unknown as Lease;
  holders.set(lease, held);
  return lease;
}

/** Limits a lease that was taken before it was known to need it. Its `env` must not have been used yet. */
export function limitLease(lease: object): void {
  const held = holders.get(lease);
  if (!held)
    throw new VramkitError('LIMIT_UNAVAILABLE', 'the job cannot be limited: its pool is from another copy of vramkit.');
  if (!held.limit) held.startLimit({ kind: 'limit', required: true });
}

/** Whether a program of `lease.spawn` may still be running under it. */
export const hasPrograms = (lease: object): boolean => Boolean(holders.get(lease)?.commands.size);

/** Releases a lease once the processes that were attached to it have ended. */
export function releaseAfterJob(lease: Pick<Lease, 'release'>): void {
  const held = holders.get(lease);
  if (held) held.releaseAfterJob();
  else void lease.release();
}

/** Says that the lease's job has loaded, so that it is settling no longer. */
export const markSettled = (lease: Lease): void => holders.get(lease)?.amend({ settled: true });

/** Says whether the lease's memory is in a program that this process did not start. */
export const markExternal = (lease: Lease, external: boolean): void => holders.get(lease)?.amend({ external });

/** Tells waiters that an evictable lease has gone cold or is leaving, or with undefined that it is in use again. */
export const setEvictionStage = (lease: Lease, stage: Eviction['stage']): void =>
  holders.get(lease)?.setEvictionStage(stage);

/** The most that the lease's job is known to have held so far. No other lease's memory is in that figure. */
export function peakOf(lease: Lease): DeviceUsage {
  const end = holders.get(lease)?.summary();
  return { usedBytes: end?.peakBytes ?? null, source: end?.peakSource ?? null };
}
