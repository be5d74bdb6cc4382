import type { FamilyMarks } from '../../process/index';
import { LEASE_VARIABLE } from '../usage/listed-processes';

/** Where a job inherits its lease's lock: above the descriptors that shell scripts name. */
export const LOCK_FD = 19;

/** What a lease's processes inherit, and can be found by. */
export const marksOf = (leaseId: string): FamilyMarks => ({
  variable: { name: LEASE_VARIABLE, value: leaseId },
  file: { fd: LOCK_FD, name: `/${leaseId}.lease` },
});
