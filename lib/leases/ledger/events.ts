// A folder of empty, short-lived files. Their names wake waiters, and say what memory is coming back.
import { closeSync, type FSWatcher, openSync, readdirSync, watch } from 'node:fs';
import { join } from 'node:path';
import { RETURN_MS, type Returning } from '../entries';
import { tryRemove } from './files';

const RETURNING = /^(\d+)_(\d+)_\w+_(.+)\.returning$/;
const WAKE = /^(\w+)-(\w*)-\d+\.wake$/;

/** `called` is true when the event is meant for this pool in particular. */
export type Listener = (called: boolean) => void;

let serial = 0;

/** Best effort: a waiter that misses it finds out by its own checks a moment later. */
function leaveFile(path: string): void {
  try {
    closeSync(openSync(path, 'wx'));
  } catch {}
}

/** Wakes the pool `to`, or with none all pools. */
export function wakeWaiters(folder: string, from: string, to = ''): void {
  const path = join(folder, `${from}-${to.replace(/\W/g, '')}-${serial++}.wake`);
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
export function watchEvents(folder: string, ownId: string, listener: Listener): FSWatcher | undefined {
  let last: string | null = null;
  try {
    return watch(folder, { persistent: false }, (_kind, name) => {
      if (name === last || name?.endsWith('.returning')) return; // a file comes and goes, and that is one event
      last = name;
      const [, from, to] = WAKE.exec(name ?? '') ?? [];
      if (from !== ownId && (!to || to === ownId)) listener(to === ownId);
    }).on('error', () => listener(false));
  } catch {
    return undefined;
  }
}
