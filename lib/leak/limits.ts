import * as check from '../options/check';
import type { LeakLimits } from './types';

export type Limits = Required<LeakLimits>;

export const DEFAULT_LIMITS: Limits = {
  maxPeakPercent: 85,
  maxSlopeMiBPerMin: 50,
  maxRecoveryPercent: 20,
  warmupMs: 30_000,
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
export function limitsOf(options: LeakLimits, fallback = DEFAULT_LIMITS): Limits {
  return {
    maxPeakPercent: options.maxPeakPercent ?? fallback.maxPeakPercent,
    maxSlopeMiBPerMin: options.maxSlopeMiBPerMin ?? fallback.maxSlopeMiBPerMin,
    maxRecoveryPercent: options.maxRecoveryPercent ?? fallback.maxRecoveryPercent,
    warmupMs: options.warmupMs ?? fallback.warmupMs,
  };
}
