import { closeSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { createReadable, type Locks, openToRead } from './files';

const LOCK_TIMEOUT_MS = 2000;

/**
 * The lock that lets processes grant leases one at a time. It only avoids collisions: what makes a grant safe is
 * reading the ledger again after writing it. So if the lock's owner is suspended, or its file is unusable, we go on
 * without it.
 */
export class AdmissionLock {
  readonly #path: string;
  readonly #locks: Locks;
  #holderIsStuck = false;

  constructor(path: string, locks: Locks) {
    this.#path = path;
    this.#locks = locks;
  }

  /** Waits for the lock, but not for ever. Resolves with the function that unlocks. */
  async take(): Promise<() => void> {
    const fd = this.#open();
    if (fd === undefined) return () => {};
    const deadline = performance.now() + (this.#holderIsStuck ? 0 : LOCK_TIMEOUT_MS);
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
