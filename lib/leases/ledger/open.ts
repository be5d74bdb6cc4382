import type { Warning } from '../../errors';
import type { Probe } from '../../probe/types';
import { isPassing, ledgerUnavailable, unwritableWarning } from './failures';
import { Folder, ledgerPath } from './folder';
import { FolderLedger } from './folder-ledger';
import type { Ledger } from './ledger';
import { MemoryLedger } from './memory-ledger';

/** Pools that keep to their process still share what they read through the same probe. */
const memoryByProbe = new WeakMap<Probe, MemoryLedger>();

export interface LedgerSettings {
  scope: 'auto' | 'host' | 'process';
  simulated: boolean;
  probe: Probe;
  poolId: string;
  warn(warning: Warning): void;
  /** It will add no entries. */
  readOnly?: boolean;
}

export function openLedger({ scope, simulated, probe, poolId, warn, readOnly }: LedgerSettings): Ledger {
  if (scope !== 'process') {
    try {
      const folder = new Folder(simulated);
      if (!readOnly) folder.tryWriting();
      return new FolderLedger(folder, { poolId, strict: scope === 'host', warn });
    } catch (cause) {
      // A moment's shortage must not leave a pool blind to the host for the rest of its life.
      if (scope === 'host' || isPassing(cause)) throw ledgerUnavailable(ledgerPath(simulated), cause, 'used');
      warn(unwritableWarning(ledgerPath(simulated), cause));
    }
  }
  const ledger = memoryByProbe.get(probe) ?? new MemoryLedger();
  memoryByProbe.set(probe, ledger);
  return ledger;
}
