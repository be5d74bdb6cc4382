import type { Outcome } from './record';

/** 128 and the number of SIGHUP, SIGINT, SIGQUIT, SIGKILL and SIGTERM, which is the same everywhere. */
const TOLD_TO_END = [129, 130, 131, 137, 143];

interface Ending {
  /** Null if its lease ended while it ran. */
  status: number | null;
  /** It was told to stop. A job that then tidies up may well exit with 0. */
  cancelled: boolean;
  enforced: boolean;
  /** It outgrew its size, or its limit refused it. */
  ranOut: boolean;
}

export function outcomeOf({ status, cancelled, enforced, ranOut }: Ending): Outcome {
  if (cancelled || status === null) return 'interrupted';
  if (enforced) return 'out-of-reservation';
  if (status === 0) return 'succeeded';
  if (TOLD_TO_END.includes(status)) return 'interrupted';
  return ranOut ? 'out-of-reservation' : 'failed';
}
