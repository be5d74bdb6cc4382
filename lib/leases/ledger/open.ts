import type { Warning } from '../../errors';
import type { Probe } from '../../probe/types';
import { isPassing, ledgerUnavailable, unreadableWarning } from './failures';
import { Folder, ledgerPath } from './folder';
import { FolderLedger, type FolderSettings } from './folder-ledger';
import type { Ledger } from './ledger';
import { MemoryLedger } from './memory-ledger';

/** Pools that keep to their process still share what they read through the same probe. */
const memoryByProbe = new WeakMap<Probe, MemoryLedger>();

/** The ledger of the pools that keep their leases to this process. */
export function processLedger(probe: Probe): Ledger {
  const ledger = memoryByProbe.get(probe) ?? new MemoryLedger();
  memoryByProbe.set(probe, ledger);
  return ledger;
}

/** The ledger that all processes of the host share. Throws `LEDGER_UNAVAILABLE` if a pool could not write to it. */
export function hostLedger(simulated: boolean, settings: FolderSettings): Ledger {
  try {
    const folder = new Folder(simulated);
    folder.tryWriting();
    return new FolderLedger(folder, settings);
  } catch (cause) {
    throw ledgerUnavailable(ledgerPath(simulated), cause, 'used');
  }
}

/** The host's ledger for a report, which grants nothing. If it cannot be opened, the report warns and shows no leases. */
export function ledgerToRead(simulated: boolean, warn: (warning: Warning) => void): Ledger {
  try {
    return new FolderLedger(new Folder(simulated), { poolId: 'onlooker', warn });
  } catch (cause) {
    if (isPassing(cause)) throw ledgerUnavailable(ledgerPath(simulated), cause, 'used');
    warn(unreadableWarning(ledgerPath(simulated), cause));
    return new MemoryLedger();
  }
}
