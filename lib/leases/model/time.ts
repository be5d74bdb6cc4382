/** A point in time. Waits go by `clockMs`, so that setting the date changes nothing. */
export interface Moment {
  /** Milliseconds since 1970, for people to read. */
  wallMs: number;
  /** The host's monotonic clock, which all its processes share. */
  clockMs: number;
}

export const readClock = (): Moment => ({ wallMs: Date.now(), clockMs: Number(process.hrtime.bigint()) / 1e6 });

/** Negative if `moment` is still to come. */
export const msSince = (moment: Moment, now: Moment): number => now.clockMs - moment.clockMs;

/** The two clocks are not read at the same instant, so they must differ by this much to show that the date was set. */
const DATE_STEP_MS = 1000;

/** When `moment` was by the wall clock as it is set now, so that `now.wallMs` less this is the time that has passed. */
export function dateOf(moment: Moment, now: Moment): number {
  const wallMs = Math.round(now.wallMs - msSince(moment, now));
  return Math.abs(wallMs - moment.wallMs) < DATE_STEP_MS ? moment.wallMs : wallMs;
}
