import { closeSync, constants, fstatSync, openSync, readFileSync, type Stats } from 'node:fs';
import { codeOf } from '../errors';
import { decodeText } from '../text/decode';
import { olderPath } from './location';
import { type JobRecord, parseRecord } from './record';

/** Calls `read` on the open file. Undefined if there is none, or if it is a device such as /dev/null. */
export function withFile<T>(path: string, read: (fd: number, stats: Stats) => T): T | undefined {
  let fd: number;
  try {
    fd = openSync(path, constants.O_RDONLY | (constants.O_NONBLOCK ?? 0));
  } catch (error) {
    if (codeOf(error) === 'ENOENT') return undefined;
    throw error;
  }
  try {
    const stats = fstatSync(fd);
    return stats.isFile() ? read(fd, stats) : undefined;
  } finally {
    closeSync(fd);
  }
}

interface History {
  /** Oldest first. */
  records: JobRecord[];
  /** Each line that is damaged or of another version, as `path:number`. */
  unreadable: string[];
}

export function readHistory(path: string): History {
  const history: History = { records: [], unreadable: [] };
  for (const file of [olderPath(path), path]) {
    const lines = withFile(file, (fd) => decodeText(readFileSync(fd)).split(/\r\n?|\n/)) ?? [];
    for (const [index, line] of lines.entries()) {
      if (line.trim() === '') continue;
      const record = parseRecord(line);
      if (record) history.records.push(record);
      else history.unreadable.push(`${file}:${index + 1}`);
    }
  }
  return history;
}
