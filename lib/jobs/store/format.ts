// What is stored of a job from `vramkit run`. docs/queueing.md describes the files.
//
// A job's file is JSON, one object a line, and is only ever appended to. The first line has every field, and each later
// one replaces some. So the job's own process and a command such as `cancel` can both write to it, with no lock.
import type { JobRecord } from '../../history/index';
import { arrayOf, boolean, integer, name, number, oneOf, orNull, record, stored, text } from '../../options/check';
import type { ProcessId } from '../../process/index';

/** A later version may add fields. One that changes a meaning takes a new number. */
export const VERSION = 1;

/** `lost`: its `vramkit run` was killed, so nobody saw how it ended. */
export type JobOutcome = JobRecord['outcome'] | 'cancelled' | 'out-of-time' | 'lost';

export interface StoredJob {
  version: number;
  id: string;
  label: string;
  detached: boolean;
  simulated: boolean;
  /** The job that this one runs again. */
  rerunOf: string | null;
  /** The program and its arguments. It, `flags` and `folder` are null once a job in the foreground has ended. */
  command: string[] | null;
  /** The words between `run` and the command. */
  flags: string[] | null;
  folder: string | null;

  state: 'waiting' | 'running' | 'ended';
  queuedAtMs: number;
  /** Of the latest try, as are the five fields below. */
  startedAtMs: number | null;
  cards: string[];
  /** Null while the size is still to be learnt, and 0 for a job with none. */
  vramBytes: number | null;
  peakBytes: number | null;
  attempts: number;
  leaseId: string | null;
  priority: number;
  endedAtMs: number | null;
  status: number | null;
  outcome: JobOutcome | null;

  /** The `vramkit run` that looks after the job. */
  runner: ProcessId;
  /** The boot and the PID namespace, outside which this record's pids mean nothing. */
  pidScope: string;
  /** The command, or once that has ended, the processes that it left behind. */
  processes: ProcessId[];
  graceMs: number | null;

  /** These two are written by other processes, for the runner to act on. */
  cancelRequested: boolean;
  priorityRequested: number | null;
}

const amount = number(0, Number.MAX_SAFE_INTEGER);
const time = number(0, 8.64e15);
const processId = stored({ pid: integer(1), startTicks: orNull(amount) });

const checkJob = stored({
  version: integer(),
  id: name,
  label: text,
  detached: boolean,
  simulated: boolean,
  rerunOf: orNull(name),
  command: orNull(arrayOf(text)),
  flags: orNull(arrayOf(text)),
  folder: orNull(text),
  state: oneOf(['waiting', 'running', 'ended']),
  queuedAtMs: time,
  startedAtMs: orNull(time),
  cards: arrayOf(text),
  vramBytes: orNull(amount),
  peakBytes: orNull(amount),
  attempts: integer(0),
  leaseId: orNull(name),
  priority: number(),
  endedAtMs: orNull(time),
  status: orNull(integer()),
  outcome: orNull((value, field) => name(value, field) as JobOutcome),
  runner: processId,
  pidScope: text,
  processes: arrayOf(processId),
  graceMs: orNull(amount),
  cancelRequested: boolean,
  priorityRequested: orNull(number()),
});

/** It begins with a line break too, so that it stands apart from a line that a full disk has cut short. */
export const lineOf = (change: Partial<StoredJob>) => `\n${JSON.stringify(change)}\n`;

/** Throws, naming the cause, if the file is damaged or from a later version. Nothing after the job's end counts. */
export function parseJob(contents: string): StoredJob {
  const fields: Record<string, unknown> = {};
  for (const line of contents.split(/[\r\n]+/)) {
    if (line.trim() === '' || fields.state === 'ended') continue;
    try {
      Object.assign(fields, record(JSON.parse(line), 'a line'));
    } catch {} // It is still being written, or was cut short.
  }
  if (typeof fields.version === 'number' && fields.version > VERSION)
    throw new Error(`it is in format ${fields.version}, from a newer vramkit`);
  return checkJob(fields, '');
}
