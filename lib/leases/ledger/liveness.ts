// Whether a lease whose file is unlocked has really ended. Some shared folders give each side locks of its own, and
// there a live lease looks unlocked too.
import { existsSync, readFileSync } from 'node:fs';
import { hostname } from 'node:os';
import { isRunning, pidNamespace } from '../../process/index';
import type { Moment } from '../model/time';
import { UnsoundLocks } from './failures';
import type { FollowedFile } from './followed-file';
import { digestOf } from './framing';

/** Holders and keepers touch a lease's file each second, so one that has been still for this long has neither. */
const SILENT_MS = 3000;
/** A last touch may cross the unlocking. One that comes this much later did not. */
const CROSSING_MS = 500;
const BOOT_ID = '/proc/sys/kernel/random/boot_id';

let system: string | undefined;

/** Tells virtual machines and sandboxes apart, whose PID namespaces can have the same name. */
export function thisSystem(): string {
  system ??= digestOf(`${hostname()} ${existsSync(BOOT_ID) ? readFileSync(BOOT_ID) : ''}`);
  return system;
}

/** Whether we can see that none of the lease's processes runs. Our own is left out, since we would see its lock. */
function hasNoProcesses(file: FollowedFile): boolean {
  const { lease } = file.contents;
  if (!lease) return true;
  if (lease.pidNamespace !== pidNamespace() || (file.header().system ?? thisSystem()) !== thisSystem()) return false;
  const processes = [{ pid: lease.pid, startTicks: null }, ...lease.attached];
  return !processes.some((each) => each.pid !== process.pid && isRunning(each));
}

export class UnlockedLeases {
  /** For each file that is in doubt, by path: when it was first found unlocked, by the wall clock. */
  readonly #sinceMs = new Map<string, number>();

  /**
   * A lease has ended if we have seen its lock before, if its processes are gone, or once its file has fallen silent.
   * Until then it counts. Throws if the file is touched meanwhile, which proves that its writer's lock does not reach us.
   */
  mayLive(path: string, file: FollowedFile, now: Moment): boolean {
    if (file.heldAt > -Infinity || !file.wasTouchedWithin(SILENT_MS, now) || hasNoProcesses(file)) return false;
    const sinceMs = this.#sinceMs.get(path) ?? Math.max(Date.now(), file.stats.mtimeMs);
    this.#sinceMs.set(path, sinceMs);
    if (file.stats.mtimeMs < sinceMs + CROSSING_MS) return true;
    throw new UnsoundLocks(`its locks do not reach between those who share it: ${path} is in use, yet looks unlocked`);
  }

  /** Forgets the files that are no longer there. */
  keep(isListed: (path: string) => boolean): void {
    for (const path of this.#sinceMs.keys()) if (!isListed(path)) this.#sinceMs.delete(path);
  }
}
