// Decides whether a lease whose file is unlocked has really ended. In some folders that virtual machines share, a lock
// taken on one side is not visible on the other, so a live lease looks unlocked too.
import { existsSync, readFileSync } from 'node:fs';
import { hostname } from 'node:os';
import { isRunning, pidNamespace } from '../../process/index';
import type { Moment } from '../model/time';
import { UnreliableLocks } from './failures';
import type { FollowedFile } from './followed-file';
import { digestOf } from './framing';

/** A holder or keeper touches its lease's file every second, so a file that is untouched for this long has neither. */
const UNTOUCHED_MS = 3000;
/**
 * A holder's last touch may land just after we find its file unlocked. A touch this much later shows that it is alive.
 */
const LAST_TOUCH_MS = 500;
const BOOT_ID = '/proc/sys/kernel/random/boot_id';

let system: string | undefined;

/**
 * An id for this host and boot. It tells apart virtual machines and sandboxes, whose PID namespaces can have the same
 * name.
 */
export function thisSystem(): string {
  system ??= digestOf(`${hostname()} ${existsSync(BOOT_ID) ? readFileSync(BOOT_ID) : ''}`);
  return system;
}

/**
 * Whether we can see that none of the lease's processes is running. We skip our own pid, since we would see our own
 * lock.
 */
function hasNoProcesses(file: FollowedFile): boolean {
  const { lease } = file.contents;
  if (!lease) return true;
  if (lease.pidNamespace !== pidNamespace() || (file.header().system ?? thisSystem()) !== thisSystem()) return false;
  const processes = [{ pid: lease.pid, startTicks: null }, ...lease.attached];
  return !processes.some((each) => each.pid !== process.pid && isRunning(each));
}

export class UnlockedLeases {
  /** By path: when we first found each doubtful file unlocked, by the wall clock. */
  readonly #sinceMs = new Map<string, number>();

  /**
   * Whether the lease in an unlocked file may still be alive. It has ended if we have seen the file locked before, if
   * its processes are gone, or if nobody has touched the file for `UNTOUCHED_MS`. Throws if the file is touched while it
   * looks unlocked, which proves that its writer's lock is not visible to us.
   */
  mayLive(path: string, file: FollowedFile, now: Moment): boolean {
    if (file.heldAt > -Infinity || !file.wasTouchedWithin(UNTOUCHED_MS, now) || hasNoProcesses(file)) return false;
    const sinceMs = this.#sinceMs.get(path) ?? Math.max(Date.now(), file.stats.mtimeMs);
    this.#sinceMs.set(path, sinceMs);
    if (file.stats.mtimeMs < sinceMs + LAST_TOUCH_MS) return true;
    throw new UnreliableLocks(
      `its locks do not reach between those who share it: ${path} is in use, yet looks unlocked`,
    );
  }

  /** Forgets the files that are no longer there. */
  keep(isListed: (path: string) => boolean): void {
    for (const path of this.#sinceMs.keys()) if (!isListed(path)) this.#sinceMs.delete(path);
  }
}
