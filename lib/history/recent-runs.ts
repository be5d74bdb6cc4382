// Finds one key's recent records without parsing the rest: this is on the way to a job's start.
import { readSync, type Stats } from 'node:fs';
import { olderPath } from './location';
import { withFile } from './read';
import { type JobRecord, markOf, parseRecord } from './record';
import { takeRecent } from './sizing';

const CHUNK_BYTES = 64 * 1024;
const TAIL_BYTES = 512;
const NEWLINE = 10;

/** The lines between two offsets that hold `mark`, last first. `from` is the start of a line. */
function* linesWith(fd: number, mark: Buffer, from: number, to: number): Generator<string> {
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
      const lineEnd = chunk.indexOf(NEWLINE, at);
      yield chunk.toString('utf8', lineStart, lineEnd < 0 ? chunk.length : lineEnd);
    }
    end = start + first;
  }
}

/** The bytes just before an offset. They hold a record's times, so they tell one file from another. */
function tailAt(fd: number, size: number): string {
  const tail = Buffer.alloc(Math.min(size, TAIL_BYTES));
  return tail.toString('latin1', 0, readSync(fd, tail, 0, tail.length, size - tail.length));
}

/** The runs of one key that decide its size. After the first reading, only what was added is read. */
export class RecentRuns {
  readonly #path: string;
  readonly #key: string;
  readonly #simulated: boolean;
  #known: { size: number; tail: string; runs: JobRecord[] } | undefined;

  constructor(path: string, key: string, simulated: boolean) {
    this.#path = path;
    this.#key = key;
    this.#simulated = simulated;
  }

  /** Newest first. */
  read(): JobRecord[] {
    this.#known = withFile(this.#path, (fd, { size }) => ({
      size,
      tail: tailAt(fd, size),
      runs: this.#runsUpTo(fd, size),
    }));
    return this.#known?.runs ?? this.#withOlder([]);
  }

  #runsUpTo(fd: number, size: number): JobRecord[] {
    const known = this.#known;
    if (known && known.size <= size && known.tail === tailAt(fd, known.size)) {
      if (known.size === size) return known.runs;
      if (known.tail.endsWith('\n')) return takeRecent(chain(this.#recordsIn(fd, known.size, size), known.runs)).runs;
    }
    return this.#withOlder(this.#recordsIn(fd, 0, size));
  }

  #withOlder(newer: Iterable<JobRecord>): JobRecord[] {
    const { runs, enough } = takeRecent(newer);
    if (enough) return runs;
    const all = (fd: number, { size }: Stats) => takeRecent(chain(runs, this.#recordsIn(fd, 0, size))).runs;
    return withFile(olderPath(this.#path), all) ?? runs;
  }

  *#recordsIn(fd: number, from: number, to: number): Generator<JobRecord> {
    for (const line of linesWith(fd, Buffer.from(markOf(this.#key)), from, to)) {
      const record = parseRecord(line);
      if (record?.key === this.#key && record.simulated === this.#simulated) yield record;
    }
  }
}

function* chain<T>(first: Iterable<T>, second: Iterable<T>): Generator<T> {
  yield* first;
  yield* second;
}
