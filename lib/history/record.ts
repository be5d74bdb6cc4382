// The history is JSON, one record a line, and only ever appended to.
import { arrayOf, boolean, type Check, integer, name, number, record, satisfying, text } from '../options/check';

/** A later version may add fields. One that changes a meaning takes a new number, and this one passes it over. */
export const VERSION = 1;
const LONGEST_KEY = 200;

/**
 * `out-of-reservation`: it failed after its limit refused it or after outgrowing its size, or it was ended for that.
 * `interrupted`: someone told it to stop.
 */
export type Outcome = 'succeeded' | 'failed' | 'interrupted' | 'out-of-reservation';

/** One run of a job. It never holds arguments or the environment. A holder that is killed writes none. */
export interface JobRecord {
  version: typeof VERSION;
  key: string;
  label: string | null;
  endedAtMs: number;
  simulated: boolean;
  /** As the ledger knows them: by UUID, failing that by PCI bus id or index. */
  cards: string[];
  /** Reserved on each card. 0 for a job with no size. */
  vramBytes: number;
  /** Whether it was held to `vramBytes`. */
  limited: boolean;
  /** The most that it held on any one card. */
  peakBytes: number | null;
  peakSource: string | null;
  /** What it would have held, had its limit not refused it. */
  wantedBytes: number | null;
  waitedMs: number;
  ranMs: number;
  /** The exit status, or 128 plus the number of its signal. Null if its lease ended while it ran. */
  status: number | null;
  outcome: Outcome;
  /** Which try this was, from 1. */
  attempts: number;
  /** The id that `vramkit jobs` knows it by. Only a job of `vramkit run` has one. */
  jobId?: string;
}

export const checkKey = satisfying<string>(
  `text of 1 to ${LONGEST_KEY} characters`,
  (value) => typeof value === 'string' && value !== '' && value.length <= LONGEST_KEY,
);

const amount = number(0, Number.MAX_SAFE_INTEGER);
const orNull =
  (check: Check<unknown>): Check<unknown> =>
  (value, field) =>
    value === null || check(value, field);

const FIELDS: Record<keyof JobRecord, Check<unknown>> = {
  version: integer(VERSION, VERSION),
  key: checkKey,
  label: orNull(text),
  endedAtMs: number(0, 8.64e15),
  simulated: boolean,
  cards: arrayOf(text),
  vramBytes: amount,
  limited: boolean,
  peakBytes: orNull(amount),
  peakSource: orNull(name),
  wantedBytes: orNull(amount),
  waitedMs: amount,
  ranMs: amount,
  status: orNull(integer()),
  outcome: name,
  attempts: integer(1),
  jobId: (value, field) => value === undefined || name(value, field),
};
const CHECKS = Object.entries(FIELDS);

/** Quotes within text are escaped, so this stands only at the start of a record. */
const START = '{"version":';

export const formatRecord = ({ version, key, ...rest }: JobRecord): string =>
  `${JSON.stringify({ version, key, ...rest })}\n`;

/** How every record begins. Its key comes next. */
export const RECORD_MARK = `${START}${VERSION},"key":`;

/** How every record with this key begins. */
export const markOf = (key: string): string => RECORD_MARK + JSON.stringify(key);

const LEADING_STRING = /^"(?:[^"\\]|\\.)*"/s;

/** The key of the record on a line that holds `RECORD_MARK`, without parsing the rest. Null if the key is damaged. */
export function parseKey(line: string): string | null {
  const quoted = LEADING_STRING.exec(line.slice(line.lastIndexOf(RECORD_MARK) + RECORD_MARK.length));
  try {
    return quoted && JSON.parse(quoted[0]);
  } catch {
    return null;
  }
}

/** Null for a line that is damaged, or of another version. What a killed writer left ahead of a record is skipped. */
export function parseRecord(line: string): JobRecord | null {
  try {
    const parsed = record(JSON.parse(line.slice(Math.max(0, line.lastIndexOf(START)))), 'record');
    for (const [field, check] of CHECKS) check(parsed[field], field);
    return parsed as unknown as JobRecord;
  } catch {
    return null;
  }
}
