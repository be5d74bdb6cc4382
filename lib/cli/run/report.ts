// `run --report`: the job's record in a file.
import { writeFileSync } from 'node:fs';
import { messageOf } from '../../errors';
import { type JobRecord, VERSION } from '../../history/index';
import { remark } from '../terminal';

/** Stands in for the record of a job that never started, so that an earlier run's report is not taken for this one's. */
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
