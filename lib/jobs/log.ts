// Reads a detached job's log in pieces, so that its size costs no memory.
import { closeSync, fstatSync, openSync, readSync } from 'node:fs';
import { systemClock } from '../process/index';

const PIECE_BYTES = 64 * 1024;
const FOLLOW_MS = 100;
const NEWLINE = 0x0a;

export interface LogOptions {
  /** Begin this many lines before the end. Default: at the start. */
  tail?: number;
  /** For following: it is asked again and again, and once it says true, the log is read to its end a last time. */
  isOver?(): boolean;
}

/** Where the last `lines` lines begin. */
function startOfTail(fd: number, lines: number, buffer: Buffer): number {
  const { size } = fstatSync(fd);
  if (lines === 0) return size;
  let found = 0;
  // A line break at the very end begins no line.
  for (let end = size - 1; end > 0; end -= PIECE_BYTES) {
    const start = Math.max(0, end - PIECE_BYTES);
    for (let at = readSync(fd, buffer, 0, end - start, start) - 1; at >= 0; at--)
      if (buffer[at] === NEWLINE && ++found === lines) return start + at + 1;
  }
  return 0;
}

/** All pieces share one buffer, so each must be used before the next is asked for. */
export async function* readLog(path: string, { tail, isOver = () => true }: LogOptions, clock = systemClock) {
  const fd = openSync(path, 'r');
  const buffer = Buffer.alloc(PIECE_BYTES);
  try {
    let position = tail === undefined ? 0 : startOfTail(fd, tail, buffer);
    for (let wasOver = false; !wasOver; ) {
      wasOver = isOver();
      // A job that writes without pause must not keep a reader that does not follow.
      const { size } = fstatSync(fd);
      // A job that opens /dev/stdout anew empties its log.
      if (size < position) position = 0;
      for (let length = 1; position < size && length > 0; position += length) {
        length = readSync(fd, buffer, 0, Math.min(PIECE_BYTES, size - position), position);
        yield buffer.subarray(0, length);
      }
      if (!wasOver) await clock.sleep(FOLLOW_MS);
    }
  } finally {
    closeSync(fd);
  }
}
