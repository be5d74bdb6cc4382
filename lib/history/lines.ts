// Reads parts of a history file, without holding the whole of it in memory.
import { readSync } from 'node:fs';

const CHUNK_BYTES = 64 * 1024;
const TAIL_BYTES = 512;
const NEWLINE = 10;

export interface Line {
  text: string;
  /** Its offsets in the file, without the newline. */
  start: number;
  end: number;
}

/** The lines between two offsets that hold `mark`, last first. `from` is the start of a line. */
export function* linesWith(fd: number, mark: Buffer, from: number, to: number): Generator<Line> {
  const buffer = Buffer.allocUnsafe(Math.min(CHUNK_BYTES, to - from));
  for (let end = to; end > from; ) {
    const start = Math.max(from, end - CHUNK_BYTES);
    const chunk = buffer.subarray(0, readSync(fd, buffer, 0, end - start, start));
    // A line that began earlier is left to the next chunk, unless it fills this one: no record is so long.
    const first = start === from ? 0 : chunk.subarray(0, -1).indexOf(NEWLINE) + 1;
    const hits: number[] = [];
    for (let at = chunk.indexOf(mark, first); at >= 0; at = chunk.indexOf(mark, at + 1)) hits.push(at);
    let lineStart = chunk.length;
    for (const at of hits.reverse()) {
      if (at >= lineStart) continue;
      lineStart = chunk.lastIndexOf(NEWLINE, at) + 1;
      const newline = chunk.indexOf(NEWLINE, at);
      const lineEnd = newline < 0 ? chunk.length : newline;
      yield { text: chunk.toString('utf8', lineStart, lineEnd), start: start + lineStart, end: start + lineEnd };
    }
    end = start + first;
  }
}

export function bytesBetween(fd: number, start: number, end: number): Buffer {
  const buffer = Buffer.alloc(end - start);
  return buffer.subarray(0, readSync(fd, buffer, 0, buffer.length, start));
}

/** The bytes just before an offset. They hold a record's times, so they tell one file from another. */
export function tailAt(fd: number, size: number): string {
  return bytesBetween(fd, Math.max(0, size - TAIL_BYTES), size).toString('latin1');
}
