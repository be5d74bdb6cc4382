import type { Warning } from '../../errors';
import type { Probe } from '../../probe/types';
import { isTemporary, ledgerUnavailable, unreadableWarning } from './failures';
import { Folder, ledgerPath } from './folder';
import { FolderLedger, type FolderSettings } from './folder-ledger';
import type { Ledger } from './ledger';
import { MemoryLedger } from './memory-ledger';

/** Pools in one process that use the same probe share one in-memory ledger, so that they see each other's leases. */
const memoryByProbe = new WeakMap<Probe, MemoryLedger>();

/** The ledger of the pools that keep their leases to this process. */
export function processLedger(probe: Probe): Ledger {
  const ledger = memoryByProbe.get(probe) ?? new MemoryLedger();
  memoryByProbe.set(probe, ledger);
  return ledger;
}

/** The ledger that all processes of the host share. Throws `LEDGER_UNAVAILABLE` if it cannot be written to. */
export function hostLedger(simulated: boolean, settings: FolderSettings): Ledger {
  try {
    const folder = new Folder(simulated);
    folder.tryWriting();
    return new FolderLedger(folder, settings);
  } catch (cause) {
    throw ledgerUnavailable(ledgerPath(simulated), cause, 'used');
  }
}

/**
 * The host's ledger for a caller that only reads it. If the ledger cannot be opened, this warns and returns an empty
 * ledger.
 */
export function ledgerToRead(simulated: boolean, warn: (warning: Warning) => void): Ledger {
  try {
    return new FolderLedger(new Folder(simulated), { poolId: 'reader', warn });
  } catch (cause) {
    if (isTemporary(cause)) throw ledgerUnavailable(ledgerPath(simulated), cause, 'used');
    warn(unreadableWarning(ledgerPath(simulated), cause));
    return new MemoryLedger();
  }
}
