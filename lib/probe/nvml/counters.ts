// Gives processes their sizes from Windows' counters. The order of reading is that of native/usage_counters.cc.
import type { Device } from '../types';
import type { Cursor } from './cursor';

interface Adapter {
  /** Windows' id for it, a LUID, as its high and low halves in decimal. */
  id: string;
  /** Its PCI bus, device and function in decimal. Windows does not give the domain. */
  address: string;
}

/** What one process has on one adapter. */
interface Instance {
  pid: number;
  adapterId: string;
  bytes: number;
}

interface Counters {
  /** Why Windows gave nothing. Both lists are then empty. */
  failure: string | null;
  adapters: Adapter[];
  instances: Instance[];
}

const INSTANCE_NAME = /^pid_(\d+)_luid_0x([\da-f]+)_0x([\da-f]+)_phys_\d+/i;
const PCI_BUS_ID = /:([\da-f]+):([\da-f]+)\.([\da-f])$/i;

const NOT_PERMITTED = 'this account may not read them. Add it to the group "Performance Monitor Users"';
const NOT_THERE = 'this Windows has no counter "GPU Process Memory"';
/** By the status that Windows gives. */
const FAILURES = new Map([
  [0x5, NOT_PERMITTED],
  [0xc0000bdb, NOT_PERMITTED],
  [0xc0000bb8, NOT_THERE],
  [0xc0000bb9, NOT_THERE],
  [0x800007d5, 'they list no process'],
  [0x15, 'they have not opened yet'],
  [0x7e, 'their library, pdh.dll, did not load'],
]);

const fromHex = (parts: string[]) => parts.map((part) => Number.parseInt(part, 16)).join();

/** Undefined where the addon did not look for counters, as on Linux. */
export function readCounters(next: Cursor): Counters | undefined {
  if (!next.flag()) return undefined;
  const status = next.number();
  if (status !== 0) {
    const failure = FAILURES.get(status) ?? `Windows answered 0x${status.toString(16)}`;
    return { failure, adapters: [], instances: [] };
  }

  const numbers = (count: number) => Array.from({ length: count }, () => next.number()).join();
  const adapters: Adapter[] = [];
  while (next.flag()) adapters.push({ id: numbers(2), address: numbers(3) });
  const instances: Instance[] = [];
  while (next.flag()) {
    const [, pid, ...id] = INSTANCE_NAME.exec(next.text() ?? '') ?? [];
    const bytes = next.figure();
    if (pid && bytes !== null) instances.push({ pid: Number(pid), adapterId: fromHex(id), bytes });
  }
  return { failure: null, adapters, instances };
}

const addressOf = ({ pciBusId }: Device) => fromHex(PCI_BUS_ID.exec(pciBusId ?? '')?.slice(1) ?? []);

/** Cards in different PCI domains can have the same address, as in some virtual machines. None of them is then matched. */
function adapterOf(card: Device, cards: Device[], adapters: Adapter[]): Adapter | undefined {
  const address = addressOf(card);
  const matches = adapters.filter((adapter) => adapter.address === address);
  const isUnique = matches.length === 1 && cards.filter((other) => addressOf(other) === address).length === 1;
  return isUnique ? matches[0] : undefined;
}

/** Fills in the sizes on each card where the driver gave none. No process is shown with more than its card has in use. */
export function addCounters(cards: Device[], counters: Counters): void {
  for (const card of cards) {
    const { memory, processes } = card;
    const adapter = adapterOf(card, cards, counters.adapters);
    if (!adapter || !memory || !processes?.every(({ usedBytes }) => usedBytes === null)) continue;

    const bytesByPid = new Map<number, number>();
    card.counterTotalBytes = 0;
    for (const { pid, adapterId, bytes } of counters.instances) {
      if (adapterId !== adapter.id) continue;
      bytesByPid.set(pid, (bytesByPid.get(pid) ?? 0) + bytes);
      card.counterTotalBytes += bytes;
    }
    for (const listed of processes) {
      const bytes = bytesByPid.get(listed.pid);
      if (bytes === undefined) continue;
      listed.usedBytes = Math.min(bytes, memory.usedBytes);
      listed.source = 'windows-counter';
    }
  }
}
