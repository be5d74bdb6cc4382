// `run --report`: the job's record in a file.
import { lstatSync, truncateSync, writeFileSync } from 'node:fs';
import { messageOf } from '../../errors';
import { type JobRecord, VERSION } from '../../history/index';
import { prepareOutput } from '../../leak/files/output-file';
import { remark } from '../terminal';

/** Empties an earlier run's report, which would pass for this one's if we were killed. */
export function prepareReport(path: string): void {
  prepareOutput(path, '--report');
  if (lstatSync(path, { throwIfNoEntry: false })?.isFile()) truncateSync(path);
}

/** Stands in for the record of a job that never started. */
export function notStarted(known: Pick<JobRecord, 'key' | 'label' | 'simulated' | 'vramBytes' | 'waitedMs'>) {
  return {
    version: VERSION,
    ...known,
    endedAtMs: Date.now(),
    cards: [],
    limited: false,
    peakBytes: null,
    peakSource: null,
    wantedBytes: null,
    ranMs: 0,
    outcome: 'not-started',
    attempts: 0,
  };
}

/** False if it could not be written. `status` is the one that `run` exits with. */
export function writeReport(path: string, record: object, status: number): boolean {
  try {
    writeFileSync(path, `${JSON.stringify({ ...record, status }, null, 2)}\n`);
    return true;
  } catch (error) {
    remark(`cannot write the report ${path}: ${messageOf(error)}`);
    return false;
  }
}
