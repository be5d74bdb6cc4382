// Processes wake each other by creating empty, short-lived files in events/. A file's name says whom it is for.
import { closeSync, type FSWatcher, openSync, readdirSync, realpathSync, statSync, watch } from 'node:fs';
import { join } from 'node:path';
import { readClock } from '../model/time';
import { tryRemove } from './files';
import type { Listener } from './ledger';

const WAKE = /^(\w+)-(\w*)-\d+\.wake$/;
const CALL = /^(\w+)-(\d+)\.call$/;
const CALL_LIFE_MS = 5000;

let serial = 0;

/** Creates an event file. A failure is ignored, because the waiter's own polling notices the change a moment later. */
function leaveFile(path: string): void {
  try {
    closeSync(openSync(path, 'wx'));
  } catch {}
}

/** Wakes the pool `to`, or by default all pools. This reaches only pools that watch the folder. */
export function wake(folder: string, from: string, to = ''): void {
  const path = join(folder, `${from}-${to.replace(/\W/g, '')}-${serial++}.wake`);
  leaveFile(path);
  tryRemove(path);
}

/** Wakes a pool that polls the folder instead of watching it, with a file that stays until that pool's next poll. */
export function leaveCall(folder: string, to: string): void {
  leaveFile(join(folder, `${to.replace(/\W/g, '')}-${Math.round(readClock().clockMs)}.call`));
}

/** Whether an event file is no longer needed, and can be deleted. */
export function isExpiredEvent(name: string, clockMs: number): boolean {
  return name.endsWith('.wake') || Math.abs(clockMs - Number(CALL.exec(name)?.[2])) > CALL_LIFE_MS;
}

/** Watches the folder, and ignores the events that `ownId` sent. Returns undefined if the system has no watch left. */
export function watchEvents(folder: string, ownId: string, listener: Listener): FSWatcher | undefined {
  let last: string | null = null;
  try {
    // On Windows, libuv 1.52 aborts the process if a watched path has a short name in it, such as RUNNER~1.
    return watch(realpathSync.native(folder), { persistent: false }, (_kind, name) => {
      if (name === last || /\.(leftover|floor|draft|gone|call)$/.test(name ?? '')) return;
      last = name; // Creating and deleting a file are two notifications, but one event.
      const [, from, to] = WAKE.exec(name ?? '') ?? [];
      if (from !== ownId && (!to || to === ownId)) listener(to === ownId);
    }).on('error', () => listener(false));
  } catch {
    return undefined;
  }
}

/**
 * The substitute for `watchEvents`. Returns a function to call periodically, which checks for events since its last
 * call.
 */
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
