import { statSync } from 'node:fs';
import { messageOf, type Warning } from '../errors';
import { printable } from '../text/printable';
import { appendRecord } from './append';
import { historyPath } from './location';
import type { JobRecord } from './record';
import { recentRunsOf } from './shared-reader';
import { type LearntSize, learnSize } from './sizing';

const REMEDY = 'Set VRAMKIT_HISTORY to a file that you can write, or to "off".';

/** One key's part of the history. Trouble with the file is a warning, and never stops a job. */
export class JobHistory {
  readonly #key: string;
  readonly #simulated: boolean;
  readonly #warn: (warning: Warning) => void;
  #path: string | null | undefined;
  #learnt: { stamp: string; size: LearntSize | null } | undefined;

  /** Runs on simulated cards and on real ones teach each other nothing. */
  constructor(key: string, simulated: boolean, warn: (warning: Warning) => void) {
    this.#key = key;
    this.#simulated = simulated;
    this.#warn = warn;
  }

  /** The size as of now. While the file stays as it is, another call costs one stat. */
  learn(): LearntSize | null {
    const size = this.#withPath('read, so the job runs alone', (path) => {
      const stats = statSync(path, { throwIfNoEntry: false });
      const stamp = `${stats?.ino} ${stats?.size} ${stats?.mtimeMs}`;
      if (this.#learnt?.stamp !== stamp)
        this.#learnt = { stamp, size: learnSize(recentRunsOf(path, this.#key, this.#simulated)) };
      return this.#learnt.size;
    });
    if (this.#path === null) {
      this.#warn({
        code: 'HISTORY_OFF',
        message: 'VRAMKIT_HISTORY is off, so no size is learnt and the job runs alone',
      });
    }
    return size ?? null;
  }

  save(record: JobRecord): void {
    this.#withPath('written, so this run is not remembered', (path) => appendRecord(path, record));
  }

  #withPath<T>(failure: string, act: (path: string) => T): T | undefined {
    try {
      this.#path ??= historyPath();
      return this.#path === null ? undefined : act(this.#path);
    } catch (error) {
      const message = printable(`the history cannot be ${failure}: ${messageOf(error)}. ${REMEDY}`);
      this.#warn({ code: 'HISTORY_UNAVAILABLE', message });
      return undefined;
    }
  }
}
