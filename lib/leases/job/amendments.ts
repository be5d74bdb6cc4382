// What a holder learns from sampling its job, and tells the others by amending its lease. Pure.
import type { HostState } from '../decide/state';
import { type LeaseEntry, MOST_ATTACHED, NOISE_BYTES } from '../model/entries';
import { isUnder } from '../usage/by-process';
import type { ListedProcess } from '../usage/listed-processes';

/** Only the holder knows a process that has left the job's tree to be the job's. */
export function withStrays(
  entry: LeaseEntry,
  { accounts }: HostState,
  isOurs: (listed: ListedProcess) => boolean,
): LeaseEntry {
  const strays = entry.holdings
    .flatMap(({ memoryId }) => accounts.get(memoryId)?.usage.processes ?? [])
    .filter((listed) => isOurs(listed) && !isUnder(listed, entry.attached))
    .map(({ pid, ancestry }) => ({ pid, startTicks: ancestry[0]?.startTicks ?? null }));
  return strays.length > 0 ? { ...entry, attached: [...entry.attached, ...strays].slice(-MOST_ATTACHED) } : entry;
}

/** Where one job follows another, every grant meets returning memory. Only between them does it show that an outsider has left. */
export function withLowerFloors(entry: LeaseEntry, { accounts }: HostState): LeaseEntry {
  const holdings = entry.holdings.map((holding) => {
    const floorBytes = accounts.get(holding.memoryId)?.baseline.floorBytes ?? Infinity;
    return floorBytes < holding.floorBytes - NOISE_BYTES && floorBytes >= 0 ? { ...holding, floorBytes } : holding;
  });
  return holdings.every((holding, index) => holding === entry.holdings[index]) ? entry : { ...entry, holdings };
}
