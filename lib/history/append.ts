import {
  closeSync,
  constants,
  fstatSync,
  mkdirSync,
  openSync,
  readSync,
  renameSync,
  statSync,
  writeSync,
} from 'node:fs';
import { dirname } from 'node:path';
import { native } from '../native';
import { MiB } from '../text/quantities';
import { olderPath } from './location';
import { formatRecord, type JobRecord } from './record';

/** A file of this size takes the place of the older one, so the history never holds much more than twice this. */
export const FULL_BYTES = 20 * MiB;

const { O_APPEND, O_CREAT, O_NONBLOCK = 0, O_RDWR } = constants;

function endsInMidLine(fd: number, sizeBytes: number): boolean {
  const last = Buffer.from('\n');
  if (sizeBytes > 0) readSync(fd, last, 0, 1, sizeBytes - 1);
  return last.toString() !== '\n';
}

/** Of several writers that find the file full, one alone may move it: the next would move its successor over it. */
function rotate(path: string, fd: number): void {
  if (native().addon?.tryLock(fd, true) === false) return;
  const named = statSync(path, { throwIfNoEntry: false, bigint: true });
  if (named?.ino === fstatSync(fd, { bigint: true }).ino) renameSync(path, olderPath(path));
}

/** Adds a record in one appending write, which the system keeps apart from other writers'. */
export function appendRecord(path: string, record: JobRecord): void {
  mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
  const fd = openSync(path, O_RDWR | O_APPEND | O_CREAT | O_NONBLOCK, 0o600);
  try {
    const { size } = fstatSync(fd);
    const line = Buffer.from((endsInMidLine(fd, size) ? '\n' : '') + formatRecord(record));
    if (writeSync(fd, line) < line.length) throw new Error('there is no room for a whole record');
    if (size + line.length >= FULL_BYTES) rotate(path, fd);
  } finally {
    closeSync(fd);
  }
}
