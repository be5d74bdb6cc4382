// Puts a pool together from its parts. lib/pool.ts is its public face.
import type { ChildProcess, SpawnOptions } from 'node:child_process';
import { emitWarning, VramkitError, type Warning } from '../errors';
import { arrayOf, callback, name, record, text } from '../options/check';
import { defaultProbe } from '../probe/index';
import type { Device } from '../probe/types';
import { newId, newWaiter } from './claims';
import { Desk } from './desk';
import { openLease } from './lease';
import { Ledger } from './ledger/index';
import { checkPoolOptions, checkRequest } from './options';
import { type Rooms, roomsIn } from './room';
import { namedUnits, noDevices, visibleUnits } from './selection';
import { spawnUnder } from './spawn';
import { statusOf } from './status';
import { defaultSettleMs, takeSurvey } from './survey';
import type { Lease, LeaseRequest, PoolOptions, PoolStatus } from './types';

const DEFAULT_POLL_MS = 1000;
const MOST_WARNINGS = 100;

export interface OpenPool {
  devices: Device[];
  acquire(request?: LeaseRequest): Promise<Lease>;
  use<T>(request: LeaseRequest | undefined, job: (lease: Lease) => T | Promise<T>): Promise<T>;
  spawn(
    request: LeaseRequest | undefined,
    command: string,
    args: readonly string[],
    options: SpawnOptions,
    beforeStart?: (lease: Lease) => void,
  ): Promise<{ child: ChildProcess; lease: Lease }>;
  status(signal?: AbortSignal): Promise<PoolStatus>;
  measureRoom(): Promise<Rooms>;
  close(): Promise<void>;
}

function eachOnce(onWarning: (warning: Warning) => void): (warning: Warning) => void {
  const said = new Set<string>();
  return (warning) => {
    if (said.has(warning.message) || said.size >= MOST_WARNINGS) return;
    said.add(warning.message);
    onWarning(warning);
  };
}

const poolClosed = () => new VramkitError('POOL_CLOSED', 'the pool has been closed. Create a new one.');

export async function openPool(options?: PoolOptions, signal?: AbortSignal): Promise<OpenPool> {
  const settings = checkPoolOptions(options, 'options');
  const {
    probe = defaultProbe(),
    scope = 'auto',
    pollIntervalMs = DEFAULT_POLL_MS,
    settleMs = defaultSettleMs(),
  } = settings;
  const warn = eachOnce(settings.onWarning ?? emitWarning);

  const firstSnapshot = await probe.snapshot({ signal });
  const visible = visibleUnits(firstSnapshot, warn);
  const units = settings.devices ? namedUnits(firstSnapshot, visible, settings.devices) : visible;
  if (units.length === 0) throw noDevices(firstSnapshot, { devices: settings.devices });
  for (const warning of firstSnapshot.warnings ?? []) warn(warning);
  const missing = settings.devices?.filter((device) => namedUnits(firstSnapshot, visible, [device]).length === 0);
  if (missing?.length) {
    warn({
      code: 'DEVICE_NOT_FOUND',
      message: `devices ${JSON.stringify(missing)} are not there, or CUDA_VISIBLE_DEVICES hides them. The pool goes on with the others.`,
    });
  }

  const poolId = newId();
  const ledger = new Ledger({
    scope: scope === 'auto' && settings.probe ? 'process' : scope,
    simulated: firstSnapshot.simulated,
    probe,
    poolId,
    warn,
  });
  const desk = new Desk({ ledger, probe, firstSnapshot, pollIntervalMs, settleMs, warn });
  const held = new Set<Lease>();
  let closed = false;

  const acquire = (given: LeaseRequest | undefined, spawned = false) =>
    new Promise<Lease>((resolve, refuse) => {
      const request = checkRequest(given, 'request');
      const { devices, signal, onWait, timeoutMs = settings.acquireTimeoutMs ?? Infinity } = request;
      if (closed) throw poolClosed();
      signal?.throwIfAborted();
      const wanted = devices ? namedUnits(firstSnapshot, units, devices) : units;
      if (wanted.length === 0) throw noDevices(firstSnapshot, { devices, "the pool's devices": settings.devices });
      const waiter = newWaiter(poolId, settings, request, wanted);
      desk.submit({
        waiter,
        spawned,
        timeoutMs,
        signal,
        onWait,
        refuse,
        grant(entry, granted) {
          const lease = openLease(entry, granted, ledger, settings, () => held.delete(lease));
          held.add(lease);
          resolve(lease);
        },
      });
    });

  return {
    devices: units.map(({ device }) => structuredClone(device)),
    acquire: (request) => acquire(request),

    async use(request, job) {
      callback()(job, 'job');
      const lease = await acquire(request);
      try {
        return await job(lease);
      } finally {
        await lease.release();
      }
    },

    async spawn(request, command, args, spawnOptions, beforeStart) {
      // Checked now, and not after an hour in the queue.
      name(command, 'command');
      arrayOf(text)(args, 'args');
      record(spawnOptions, 'spawnOptions');
      const lease = await acquire(request, true);
      try {
        request?.signal?.throwIfAborted();
        if (closed) throw poolClosed();
        beforeStart?.(lease);
        return { child: await spawnUnder(lease, ledger.lockFd(lease.id), command, args, spawnOptions), lease };
      } catch (error) {
        await lease.release();
        throw error;
      }
    },

    status: async (signal) => statusOf(await takeSurvey(ledger, probe, settleMs, { signal })),
    measureRoom: async () => roomsIn(await takeSurvey(ledger, probe, settleMs), units),

    async close() {
      closed = true;
      desk.refuseAll(poolClosed());
      await Promise.all([...held].map((lease) => lease.release()));
    },
  };
}
