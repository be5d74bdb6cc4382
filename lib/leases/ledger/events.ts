// A folder of empty, short-lived files. Making one wakes every waiter, and its name can say what memory is coming back.
import { closeSync, type FSWatcher, readdirSync, watch } from 'node:fs';
import { join } from 'node:path';
import { RETURN_MS, type Returning } from '../entries';
import { createReadable, tryRemove } from './files';

const RETURNING = /^(\d+)_(\d+)_\w+_(.+)\.returning$/;

/** Best effort: a waiter that misses it finds out by its own checks a moment later. */
function leaveFile(path: string): void {
  try {
    closeSync(createReadable(path));
  } catch {}
}

export function wakeWaiters(folder: string, id: string): void {
  const path = join(folder, `${id}.wake`);
  leaveFile(path);
  tryRemove(path);
}

export function noteReturning(folder: string, id: string, { sinceMs, bytes, bank }: Returning): void {
  const name = `${sinceMs}_${bytes}_${id.replace(/\W/g, '')}_${Buffer.from(bank).toString('base64url')}.returning`;
  leaveFile(join(folder, name));
}

/** What is coming back now. Clears the rest. */
export function readReturning(folder: string, nowMs: number): Returning[] {
  return readdirSync(folder).flatMap((name) => {
    const [, since, bytes, bank = ''] = RETURNING.exec(name) ?? [];
    const sinceMs = Number(since);
    if (Math.abs(nowMs - sinceMs) < RETURN_MS) {
      return { sinceMs, bytes: Number(bytes), bank: Buffer.from(bank, 'base64url').toString() };
    }
    if (/\.(wake|returning)$/.test(name)) tryRemove(join(folder, name));
    return [];
  });
}

/** Undefined where the system has no watch left to give. `ownId`'s events are passed over. */
export function watchEvents(folder: string, ownId: string, listener: () => void): FSWatcher | undefined {
  try {
    return watch(folder, { persistent: false }, (_kind, name) => {
      if (!name?.startsWith(ownId) && !name?.endsWith('.returning')) listener();
    }).on('error', listener);
  } catch {
    return undefined;
  }
}
