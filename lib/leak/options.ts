import type { Probe } from '../probe/types';
import type { LeakLimits, RequestReport } from './types';

/**
 * One unit of load, called on schedule whether or not earlier calls have finished. It fails by throwing, or by giving a
 * `Response` that is not `ok`. `signal` aborts when the call has taken too long or the test is stopped.
 */
export type Load = (call: { index: number; signal: AbortSignal }) => unknown;

export interface LeakProgress {
  /** `draining`: no more requests are sent, and some are still unanswered. */
  phase: 'warmup' | 'load' | 'draining' | 'cooldown';
  elapsedMs: number;
  /** The load and the cool-down together. */
  plannedMs: number;
  cards: { label: string; usedBytes: number; totalBytes: number | null }[];
  requests: RequestReport | null;
}

/** One of `load`, `url`, `preset`, `pid`, `command` and `from` is needed. */
export interface LeakTestOptions extends LeakLimits {
  /** A run in which more than this share of the requests failed cannot pass. Default: 1. */
  maxFailedPercent?: number;

  /** The load, as a function. */
  load?: Load;
  /** The load, as an HTTP request. Any answer from 200 to 299 passes. */
  url?: string;
  /** Default: POST with a body or a form, else GET. */
  method?: string;
  /** Sent only to the origin of `url`. */
  headers?: Record<string, string>;
  body?: string | Uint8Array;
  /** The text fields of a multipart form. */
  form?: Record<string, string>;
  /** The file fields of a multipart form, as paths or `File`s. A list is sent in turn. Each may have 1 GiB. */
  files?: Record<string, string | File | (string | File)[]>;
  /** Must answer from 200 to 299 before the load starts. A URL, or a path on the host of `url`. */
  healthUrl?: string;
  /** A Prometheus page, for `oomMetric` and to see restarts. A URL, or a path on the host of `url`. */
  metricsUrl?: string;
  /** The counter of out-of-memory errors on that page. A rise of 5 stops the run. */
  oomMetric?: string;
  /**
   * Where the server's GPU cannot be read from here, judge `process_resident_memory_bytes` on that page instead. Default:
   * false, but the preset does so on a host where no GPU can be read.
   */
  ram?: boolean;

  /** Defaults for a Parakeet speech server, whose root is then `url`. Also reads the `LEAK_TEST_*` variables. */
  preset?: 'parakeet';
  /** The preset sends the WAV files in this folder, in turn. */
  audioDir?: string;
  /** The length of the sound that the preset makes up when there is no `audioDir`. Default: 60000. */
  audioDurationMs?: number;

  /** Judge only what this process and its descendants hold. */
  pid?: number;
  /** As `pid`, for a program and its arguments, which the test starts and ends. Its output goes to standard error. */
  command?: string[];
  /**
   * With `pid` or `command`, judge whole cards: for where the driver does not tie memory to processes. For a `command`
   * under a lease, only the leased cards count.
   */
  wholeCard?: boolean;
  /** Judge only the card with this index or UUID. Default: each card on its own. */
  device?: number | string;
  /** Judge a file, and run nothing: one that `record` wrote, or a log of up to 256 cards or 10,000 processes. */
  from?: string;
  /**
   * What that log's columns hold, as a list or as one text with commas. Either name some by their headings, as in
   * `timestamp=Date+Time,memory.used=GPU Memory [MB]`, or give all in order, as in `timestamp,-,memory.used`.
   */
  columns?: string[] | string;
  /**
   * Reads a log that is no table, by the named groups `time` and `used`, and `total` and `gpu` if you have them. A line
   * with only a time dates the readings after it, and a figure may carry its unit.
   */
  pattern?: RegExp | string;
  /** The unit of that log's figures where they name none: `B`, `KiB`, `MiB` or `GiB`. Default: MiB, if that makes sense. */
  unit?: string;

  /** How long the load lasts, warm-up included. Default: 1200000. */
  durationMs?: number;
  /** Requests a minute. Default: 60. */
  rpm?: number;
  /** The time between the readings that are kept. The peak is watched apart from them. Default: 10000. */
  pollMs?: number;
  /** The pause between the last answer and the last reading. Default: 30000. */
  cooldownMs?: number;
  /** A request that is due while this many are unanswered is dropped, and counted. Default: 1000. */
  maxInFlight?: number;
  /** Default: 600000. */
  requestTimeoutMs?: number;
  /** How long `command` may take to pass the health check. Default: 600000. */
  startTimeoutMs?: number;

  /** A file that receives each reading as it is taken. One that exists must be empty or an earlier recording. */
  record?: string;
  /** A name for the run in the report. */
  label?: string;
  /** Default: the machine's GPUs. */
  probe?: Probe;
  /** Called after each reading. */
  onProgress?: (progress: LeakProgress) => void;
  /** Called with each of the report's notes and doubts as soon as it is known. */
  onNote?: (message: string) => void;
  /** Ends the run early with a report on what was measured, which cannot be a pass. */
  stopSignal?: AbortSignal;
  /** Ends the run with no report: the call rejects with the signal's reason. */
  signal?: AbortSignal;
}
