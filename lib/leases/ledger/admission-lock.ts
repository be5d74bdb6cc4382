import { closeSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { createReadable, type Locks, openToRead } from './files';

const PATIENCE_MS = 2000;

/**
 * The lock that lets processes admit one at a time. It only spares them collisions: a grant is made safe by reading
 * the ledger again after writing it. So a holder that is suspended, or a lock file that is spoilt, stops nobody.
 */
export class AdmissionLock {
  readonly #path: string;
  readonly #locks: Locks;
  #holderIsStuck = false;

  constructor(path: string, locks: Locks) {
    this.#path = path;
    this.#locks = locks;
  }

  /** Resolves with the function that unlocks. */
  async take(): Promise<() => void> {
    const fd = this.#open();
    if (fd === undefined) return () => {};
    const deadline = performance.now() + (this.#holderIsStuck ? 0 : PATIENCE_MS);
    try {
      let locked = this.#locks.tryLock(fd, true);
      for (let pauseMs = 1; !locked && performance.now() < deadline; pauseMs = Math.min(pauseMs + 1, 20)) {
        await sleep(pauseMs);
        locked = this.#locks.tryLock(fd, true);
      }
      this.#holderIsStuck = !locked;
      return () => {
        if (locked) this.#locks.unlock(fd);
        closeSync(fd);
      };
    } catch {
      return () => closeSync(fd);
    }
  }

  #open(): number | undefined {
    for (const open of [openToRead, createReadable, openToRead]) {
      try {
        return open(this.#path);
      } catch {}
    }
    return undefined;
  }
}
