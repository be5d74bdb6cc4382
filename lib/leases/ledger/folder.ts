// The host's ledger on disk: its folders, and the files that one writer keeps there.
import { dirname, join } from 'node:path';
import { codeOf } from '../../errors';
import { ADDON_REMEDY, native } from '../../native';
import { ensureSharedFolder, stateFolder } from '../../state-folder';
import { newId } from '../model/id';
import type { Locks } from './files';
import { HeldFile } from './held-file';

export function ledgerPath(simulated: boolean): string {
  return simulated ? join(stateFolder(), 'simulated') : stateFolder();
}

export class Folder {
  readonly path: string;
  readonly events: string;
  readonly locks: Locks;
  readonly #folders: string[];

  constructor(simulated: boolean) {
    const loaded = native();
    if (!loaded.addon) throw new Error(`its file locks need the addon: ${loaded.failure}. ${ADDON_REMEDY}`);
    this.locks = loaded.addon;
    this.path = ledgerPath(simulated);
    this.events = join(this.path, 'events');
    this.#folders = [...(simulated ? [dirname(this.path)] : []), this.path, this.events];
    this.#makeFolders();
  }

  /** Throws unless a file can be written and locked here. */
  tryWriting(): void {
    this.remaking(() => new HeldFile(join(this.path, `${newId()}.queue`), this.locks, [])).remove();
  }

  /** Does `act`, making the folders again if a cleaner has deleted them. It may still be at work meanwhile. */
  remaking<T>(act: () => T): T {
    for (let tries = 0; ; tries++) {
      try {
        if (tries > 0) this.#makeFolders();
        return act();
      } catch (error) {
        if (codeOf(error) !== 'ENOENT' || tries === 5) throw error;
      }
    }
  }

  #makeFolders(): void {
    for (const folder of this.#folders) ensureSharedFolder(folder);
  }
}
