// Reads the host's status and free room for callers that have no pool, such as `vramkit status`.
import { emitWarning, type Warning } from '../../errors';
import { defaultProbe } from '../../probe/index';
import type { Probe } from '../../probe/types';
import type { HostState } from '../decide/state';
import { readHost, thisProcess } from '../host-state';
import { ledgerToRead, processLedger } from '../ledger/open';
import { visibleDevices } from '../model/selection';
import type { PoolStatus } from '../types';
import { withCounts } from './counted';
import { type Rooms, roomsIn } from './room';
import { statusOf } from './status';

interface ReadOptions {
  /** With a probe, only this process's leases are shown, just as for a pool that is given a probe. */
  probe?: Probe;
  onWarning?: (warning: Warning) => void;
  telemetry?: boolean;
  waitForCounters?: boolean;
}

async function readWithoutPool({
  probe: given,
  onWarning: warn = emitWarning,
  telemetry = false,
  waitForCounters,
}: ReadOptions): Promise<HostState> {
  const probe = given ?? defaultProbe();
  const simulated = Boolean(process.env.VRAMKIT_SIMULATE);
  const ledger = given ? processLedger(given) : ledgerToRead(simulated, warn);
  return readHost({ ledger, probe, observer: thisProcess() }, { telemetry, waitForCounters });
}

export async function hostStatus(options: ReadOptions = {}): Promise<PoolStatus> {
  return withCounts(statusOf(await readWithoutPool(options)));
}

/** The room on each device that `CUDA_VISIBLE_DEVICES` selects. */
export async function measureRoom(options: ReadOptions = {}): Promise<Rooms> {
  const state = await readWithoutPool(options);
  return roomsIn(state, visibleDevices(state.snapshot));
}
