import type { FamilyMarks } from '../../process/index';
import { LEASE_VARIABLE } from '../usage/listed-processes';

/**
 * The descriptor under which a job inherits its lease's lock. It is above the numbers that shell scripts normally use.
 */
export const LOCK_FD = 19;

/** The variable and the descriptor that a lease's processes inherit, and by which we can recognise them. */
export const marksOf = (leaseId: string): FamilyMarks => ({
  variable: { name: LEASE_VARIABLE, value: leaseId },
  file: { fd: LOCK_FD, name: `/${leaseId}.lease` },
});
