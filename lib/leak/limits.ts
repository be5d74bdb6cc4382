import * as check from '../options/check';
import type { LeakTestOptions } from './options';
import type { LeakLimits } from './types';

export interface Limits extends Required<LeakLimits> {
  maxFailedPercent: number;
  /** What `recovery` is measured from: the level at which memory settled under load, or the first reading. */
  recoveryFrom: 'level' | 'baseline';
}

export const DEFAULT_LIMITS: Limits = {
  maxPeakPercent: 85,
  maxSlopeMiBPerMin: 50,
  maxRecoveryPercent: 20,
  warmupMs: 30_000,
  maxFailedPercent: 1,
  recoveryFrom: 'level',
};

const positive = check.satisfying<number>(
  'a number above 0',
  (value) => Number.isFinite(value) && (value as number) > 0,
);

export const LIMIT_CHECKS = {
  maxPeakPercent: positive,
  maxSlopeMiBPerMin: positive,
  maxRecoveryPercent: positive,
  warmupMs: check.number(0),
};

/** The limits among `options`, with `fallback` for those left out. */
export function limitsOf(options: LeakTestOptions, fallback = DEFAULT_LIMITS): Limits {
  return {
    maxPeakPercent: options.maxPeakPercent ?? fallback.maxPeakPercent,
    maxSlopeMiBPerMin: options.maxSlopeMiBPerMin ?? fallback.maxSlopeMiBPerMin,
    maxRecoveryPercent: options.maxRecoveryPercent ?? fallback.maxRecoveryPercent,
    warmupMs: options.warmupMs ?? fallback.warmupMs,
    maxFailedPercent: options.maxFailedPercent ?? fallback.maxFailedPercent,
    recoveryFrom: options.maxRecoveryPercent !== undefined || options.preset ? 'baseline' : fallback.recoveryFrom,
  };
}
