// Empty, short-lived files in events/, whose names wake waiters.
import { closeSync, type FSWatcher, openSync, readdirSync, realpathSync, statSync, watch } from 'node:fs';
import { join } from 'node:path';
import { readClock } from '../model/time';
import { tryRemove } from './files';
import type { Listener } from './ledger';

const WAKE = /^(\w+)-(\w*)-\d+\.wake$/;
const CALL = /^(\w+)-(\d+)\.call$/;
const CALL_LIFE_MS = 5000;

let serial = 0;

/** Best effort: a waiter that misses it finds out by its own checks a moment later. */
function leaveFile(path: string): void {
  try {
    closeSync(openSync(path, 'wx'));
  } catch {}
}

/** Wakes the pool `to`, or with none all pools, where they have a watch. */
export function wake(folder: string, from: string, to = ''): void {
  const path = join(folder, `${from}-${to.replace(/\W/g, '')}-${serial++}.wake`);
  leaveFile(path);
  tryRemove(path);
}

/** For a pool that has no watch: a file that stays until its next check. */
export function leaveCall(folder: string, to: string): void {
  leaveFile(join(folder, `${to.replace(/\W/g, '')}-${Math.round(readClock().clockMs)}.call`));
}

/** Whether a file is an event that has served its purpose. */
export function isSpentEvent(name: string, clockMs: number): boolean {
  return name.endsWith('.wake') || Math.abs(clockMs - Number(CALL.exec(name)?.[2])) > CALL_LIFE_MS;
}

/** Undefined where the system has no watch left to give. `ownId`'s events are passed over. */
export function watchEvents(folder: string, ownId: string, listener: Listener): FSWatcher | undefined {
  let last: string | null = null;
  try {
    // On Windows, libuv 1.52 aborts the process if a watched path has a short name in it, such as RUNNER~1.
    return watch(realpathSync.native(folder), { persistent: false }, (_kind, name) => {
      if (name === last || /\.(leftover|floor|draft|gone|call)$/.test(name ?? '')) return;
      last = name; // a file comes and goes, and that is one event
      const [, from, to] = WAKE.exec(name ?? '') ?? [];
      if (from !== ownId && (!to || to === ownId)) listener(to === ownId);
    }).on('error', () => listener(false));
  } catch {
    return undefined;
  }
}

/** Stands in for a watch. Returns the function that checks for events since the last check. */
export function pollEvents(folder: string, ownId: string, listener: Listener): () => void {
  const changeTime = () => statSync(folder, { throwIfNoEntry: false })?.mtimeMs;
  let changedAt: number | undefined;
  let heard: string[] = [];
  return () => {
    const before = changedAt;
    changedAt = changeTime();
    if (changedAt === before || changedAt === undefined) return;
    const calls = readdirSync(folder).filter((name) => CALL.exec(name)?.[1] === ownId);
    const isCalled = calls.some((name) => !heard.includes(name));
    heard = calls;
    listener(isCalled);
  };
}
