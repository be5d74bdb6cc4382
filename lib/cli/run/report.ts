// `run --report`: the job's record in a file.
import { truncateSync, writeFileSync } from 'node:fs';
import { resolve } from 'node:path';
import { messageOf } from '../../errors';
import { type JobRecord, VERSION } from '../../history/index';
import {
  checkReplaceable,
  inputsOf,
  isRegularFile,
  type OutputKind,
  prepareOutput,
} from '../../leak/files/output-file';
import { remark } from '../terminal';

/** A JSON file with all of these is taken for a report. */
const REPORT_FIELDS: (keyof JobRecord)[] = [
  'version',
  'key',
  'vramBytes',
  'peakSource',
  'waitedMs',
  'outcome',
  'attempts',
];

const REPORT_OUTPUT: OutputKind = {
  name: "a job's report",
  // The history holds the same records, but each on one line, and must not be taken for a report.
  matches: (head) => head.startsWith('{\n') && REPORT_FIELDS.every((field) => head.includes(`\n  "${field}": `)),
};

/**
 * Refuses a file that is no report, or that the job's `command` line names. Empties an earlier run's report, which
 * would pass for this one's if we were killed. Returns an absolute path, since our folder may be replaced meanwhile.
 */
export function prepareReport(path: string, command: readonly string[]): string {
  prepareOutput(['--report', path], REPORT_OUTPUT, inputsOf(command));
  if (isRegularFile(path)) truncateSync(path);
  return resolve(path);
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
    // The job may have written a file of its own there meanwhile.
    checkReplaceable(path, REPORT_OUTPUT);
    writeFileSync(path, `${JSON.stringify({ ...record, status }, null, 2)}\n`);
    return true;
  } catch (error) {
    remark(`cannot write the report ${path}: ${messageOf(error)}`);
    return false;
  }
}

/** For a command line that was refused. Its words may be misread, so no new file is made, and no other kind is touched. */
export function replaceEarlierReport(path: string, command: readonly string[], record: object, status: number): void {
  try {
    if (!isRegularFile(path)) return;
    prepareReport(path, command);
  } catch {
    return;
  }
  writeReport(path, record, status);
}
