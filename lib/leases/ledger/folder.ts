// The ledger's folders on disk: where they are, and how they are created and checked.
import { closeSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { codeOf } from '../../errors';
import { ADDON_REMEDY, native } from '../../native';
import { ensureSharedFolder, stateFolder } from '../../state-folder';
import { newId } from '../model/id';
import { UnreliableLocks } from './failures';
import { type Locks, openToRead } from './files';
import { journalHeader } from './framing';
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

  /** Throws unless a file can be written in the folder, and a lock on that file really excludes others. */
  tryWriting(): void {
    // Other processes ignore a `.draft` file, and delete it only if we are killed and leave it behind.
    const path = join(this.path, `${newId()}.draft`);
    this.recreatingIfDeleted(() => {
      const file = new HeldFile(path, this.locks, journalHeader(0));
      let rival: number | undefined;
      try {
        rival = openToRead(path);
        if (this.locks.tryLock(rival, false)) throw new UnreliableLocks('its locks do not keep others out');
      } finally {
        if (rival !== undefined) closeSync(rival);
        file.remove();
      }
    });
  }

  /**
   * Runs `act`, and creates the folders again if a clean-up job has deleted them. That job may still be running, so we
   * retry.
   */
  recreatingIfDeleted<T>(act: () => T): T {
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
