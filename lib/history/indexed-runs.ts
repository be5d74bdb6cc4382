// Finds the recent records of many keys, with one reading of the history for all of them.
import { FileIndex } from './file-index';
import { olderPath } from './location';
import { withFile } from './read';
import type { JobRecord } from './record';
import { takeRecent } from './sizing';

export class IndexedRuns {
  readonly #files: { path: string; index: FileIndex }[];

  constructor(path: string) {
    this.#files = [path, olderPath(path)].map((path) => ({ path, index: new FileIndex() }));
  }

  /** The runs that decide the key's size, newest first. */
  read(key: string, simulated: boolean): JobRecord[] {
    let runs: JobRecord[] = [];
    for (const { path, index } of this.#files) {
      const recent = withFile(path, (fd, stats) => takeRecent(runs, index.recordsOf(fd, stats, key, simulated)));
      runs = recent?.runs ?? runs;
      if (recent?.enough) break;
    }
    return runs;
  }
}
