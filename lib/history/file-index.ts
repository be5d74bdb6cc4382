// Remembers where each key's records lie in one history file.
import type { Stats } from 'node:fs';
import { bytesBetween, linesWith, tailAt } from './lines';
import { type JobRecord, parseKey, parseRecord, RECORD_MARK } from './record';

interface Entry {
  start: number;
  end: number;
  /** Undefined until it is first asked for, and null if the line is damaged. */
  record: JobRecord | null | undefined;
  /** The entry before this one with the same key. */
  earlier: Entry | undefined;
}

/** The file is read through once, and from then on only what was added is read. */
export class FileIndex {
  readonly #newest = new Map<string, Entry>();
  #indexed: { stamp: string; size: number; tail: string } | undefined;

  /** The key's records in the open file, newest first. */
  *recordsOf(fd: number, stats: Stats, key: string, simulated: boolean): Generator<JobRecord> {
    this.#update(fd, stats);
    for (let entry = this.#newest.get(key); entry; entry = entry.earlier) {
      if (entry.record === undefined) entry.record = parseRecord(bytesBetween(fd, entry.start, entry.end).toString());
      if (entry.record?.key === key && entry.record.simulated === simulated) yield entry.record;
    }
  }

  #update(fd: number, { ino, size, mtimeMs }: Stats): void {
    const stamp = `${ino} ${size} ${mtimeMs}`;
    const known = this.#indexed;
    if (known?.stamp === stamp) return;
    // A file that was rotated, cut or rewritten is indexed afresh, and so is one whose last line was unfinished.
    const hasOnlyGrown =
      known && known.size < size && known.tail.endsWith('\n') && known.tail === tailAt(fd, known.size);
    const added = Array.from(
      linesWith(fd, Buffer.from(RECORD_MARK), hasOnlyGrown ? known.size : 0, size),
      ({ text, start, end }) => ({ key: parseKey(text), start, end }),
    );
    this.#indexed = { stamp, size, tail: tailAt(fd, size) };
    if (!hasOnlyGrown) this.#newest.clear();
    for (const { key, start, end } of added.reverse()) {
      if (key !== null) this.#newest.set(key, { start, end, record: undefined, earlier: this.#newest.get(key) });
    }
  }
}
