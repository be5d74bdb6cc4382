// The paths of the files in which guarded and limited jobs count their allocations.
import { existsSync, readdirSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { basename, join } from 'node:path';
import { ensureSharedFolder } from '../../state-folder';
import { tryRemove } from './files';
import { ledgerPath } from './folder';

const SWEEP_EVERY_MS = 60_000;

const folderOf = (simulated: boolean) => join(ledgerPath(simulated), 'counts');

export const countPath = (leaseId: string, simulated: boolean) =>
  join(folderOf(simulated), `${basename(leaseId)}.count`);

let swept = { folder: '', atMs: 0 };

/**
 * Deletes the count files that killed holders left behind. A lease is written before its count, so a count without a
 * lease file is dead.
 */
function sweep(simulated: boolean): void {
  const folder = folderOf(simulated);
  if (swept.folder === folder && performance.now() - swept.atMs < SWEEP_EVERY_MS) return;
  swept = { folder, atMs: performance.now() };
  for (const name of readdirSync(folder)) {
    if (!existsSync(join(ledgerPath(simulated), `${basename(name, '.count')}.lease`))) tryRemove(join(folder, name));
  }
}

/**
 * The path for a new count. Unless the lease is `shared` in the host's ledger, we avoid the ledger's folder, which may
 * be unusable.
 */
export function newCountPath(leaseId: string, simulated: boolean, shared: boolean): string {
  if (!shared) return join(tmpdir(), `vramkit-${leaseId}.count`);
  ensureSharedFolder(folderOf(simulated));
  sweep(simulated);
  return countPath(leaseId, simulated);
}
