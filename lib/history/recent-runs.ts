// Finds one key's recent records without parsing the rest: this is on the way to a job's start.
import type { Stats } from 'node:fs';
import { linesWith, tailAt } from './lines';
import { olderPath } from './location';
import { withFile } from './read';
import { type JobRecord, markOf, parseRecord } from './record';
import { takeRecent } from './sizing';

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
      if (known.tail.endsWith('\n')) return takeRecent(this.#recordsIn(fd, known.size, size), known.runs).runs;
    }
    return this.#withOlder(this.#recordsIn(fd, 0, size));
  }

  #withOlder(newer: Iterable<JobRecord>): JobRecord[] {
    const { runs, enough } = takeRecent(newer);
    if (enough) return runs;
    const all = (fd: number, { size }: Stats) => takeRecent(runs, this.#recordsIn(fd, 0, size)).runs;
    return withFile(olderPath(this.#path), all) ?? runs;
  }

  *#recordsIn(fd: number, from: number, to: number): Generator<JobRecord> {
    for (const { text } of linesWith(fd, Buffer.from(markOf(this.#key)), from, to)) {
      const record = parseRecord(text);
      if (record?.key === this.#key && record.simulated === this.#simulated) yield record;
    }
  }
}
