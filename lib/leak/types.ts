/** One reading of the memory in use. */
export interface LeakSample {
  /** On any clock that counts milliseconds. */
  atMs: number;
  /** A sample whose figure is `null` is left out. */
  usedBytes: number | null;
  /** The size of the card. Without it `peak` is skipped. */
  totalBytes?: number | null;
}

/** The gates' limits. A figure passes when it is below its limit. */
export interface LeakLimits {
  /** The highest reading, as a share of the card. Default: 85. */
  maxPeakPercent?: number;
  /** The growth that is still going on when the load ends. Default: 50. */
  maxSlopeMiBPerMin?: number;
  /**
   * The last reading's excess over the level at which memory settled under load, as a share of that level or of 1 GiB if
   * that is more. Default: 20. When it is given, the excess is over the first reading, so a cache counts.
   */
  maxRecoveryPercent?: number;
  /** The time from the first sample that is left out of the slope. Default: 30000. */
  warmupMs?: number;
}

export type Verdict = 'pass' | 'fail' | 'inconclusive';

export interface Gate {
  name: 'peak' | 'slope' | 'oom' | 'recovery';
  /** `skipped`: not asked for. `inconclusive`: asked for, and the evidence does not tell. */
  status: Verdict | 'skipped';
  value: number | null;
  limit: number;
  unit: '%' | 'MiB/min' | 'errors';
  /** The figure in words, or why there is none. */
  message: string;
}

/** The line that the `slope` gate judged. Its times count from the start of the run. */
export interface Trend {
  fromMs: number;
  toMs: number;
  fromBytes: number;
  toBytes: number;
  /** Half the width of the slope's 90% interval. */
  marginMiBPerMin: number;
}

/** A process that the driver listed on a card. */
export interface SeenProcess {
  pid: number;
  /** The program's name, without its folder or arguments. */
  name: string | null;
}

/** The findings for one card, or for what one process tree holds on it. */
export interface CardReport {
  label: string;
  gates: Gate[];
  sampleCount: number;
  /** The processes that were seen in any reading. Null when the readings do not say, as in a log. */
  processes: SeenProcess[] | null;
  totalBytes: number | null;
  /** The first reading. */
  baselineBytes: number | null;
  /** What memory rose by under load before it levelled off. Null unless it did, and the end of the load is known. */
  cacheBytes: number | null;
  /** The highest reading. A live run also looks between those that it keeps. */
  peakBytes: number | null;
  /** The last reading. */
  finalBytes: number | null;
  slopeMiBPerMin: number | null;
  trend: Trend | null;
  /** Of one least-squares line through the judged samples. For comparison: no gate uses it. */
  rSquared: number | null;
  /** From the end of the load until the card is full. Null unless it is measurably growing and its size is known. */
  timeToFullMs: number | null;
}

export interface RequestReport {
  sent: number;
  passed: number;
  failed: number;
  /** Due, but not sent because too many were in flight or the time was up. */
  dropped: number;
  /** Of the requests that passed. */
  latency: { meanMs: number; p50Ms: number; p95Ms: number; maxMs: number } | null;
  /** The commonest causes of failure. */
  failures: { cause: string; count: number }[];
}

/** The outcome of a leak test, as plain JSON data. */
export interface LeakReport {
  version: 1;
  verdict: Verdict;
  /** The highest of the cards' slopes. */
  slopeMiBPerMin: number | null;
  /** Each gate as it stands on the card where it did worst. */
  gates: Gate[];
  cards: CardReport[];
  /** Why the run cannot pass whatever its gates say, such as a restart. */
  doubts: string[];
  /** What is worth knowing and does not change the verdict. */
  notes: string[];
  label: string | null;
  /** The URL, process, command or file that was judged. */
  target: string | null;
  simulated: boolean;
  warmupMs: number;
  /** From the start of the run. Null when the end of the load is not known. */
  loadEndMs: number | null;
  durationMs: number;
  /** Null when the test made no load. */
  requests: RequestReport | null;
}
