import type { ChildProcess } from 'node:child_process';
import type { Readable } from 'node:stream';
import type { Warning } from '../errors';
import { printable } from '../text/printable';

const CHECK_MS = 2000;

const isUnread = (pipe: Readable | null) =>
  pipe !== null && pipe.readableFlowing === null && pipe.readableLength >= pipe.readableHighWaterMark;

/** A job whose pipe is full stops at its next write, and keeps its lease for ever. */
export function warnOfUnreadOutput(child: ChildProcess, warn: (warning: Warning) => void): void {
  if (!child.stdout && !child.stderr) return;
  const timer = setInterval(() => {
    if (!isUnread(child.stdout) && !isUnread(child.stderr)) return;
    clearInterval(timer);
    const message =
      `nothing reads the output of "${printable(child.spawnfile)}", so it will stop when its pipe is full. ` +
      "Read its stdout and stderr, or pass stdio: 'inherit' or 'ignore'.";
    warn({ code: 'OUTPUT_UNREAD', message });
  }, CHECK_MS).unref();
  child.once('exit', () => clearInterval(timer));
}
