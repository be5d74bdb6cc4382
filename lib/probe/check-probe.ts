import { satisfying } from '../options/check';
import type { Probe } from './types';

/** The check for an option that takes a `Probe`. */
export const checkProbe = satisfying<Probe>(
  'an object with a snapshot() method',
  (value) => typeof (value as Partial<Probe> | null)?.snapshot === 'function',
);
