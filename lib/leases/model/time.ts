/**
 * A point in time by two clocks. Durations are measured by `clockMs`, so that setting the date does not affect them.
 */
export interface Moment {
  /** Milliseconds since 1970, for people to read. */
  wallMs: number;
  /** The host's monotonic clock, which all its processes share. */
  clockMs: number;
}

export const readClock = (): Moment => ({ wallMs: Date.now(), clockMs: Number(process.hrtime.bigint()) / 1e6 });

/** The time from `moment` to `now`. It is negative if `moment` is still to come. */
export const msSince = (moment: Moment, now: Moment): number => now.clockMs - moment.clockMs;

/** The two clocks are not read at the same instant, so only a difference this large shows that the date was changed. */
const DATE_STEP_MS = 1000;

/** The wall-clock time of `moment`, corrected for any change of the date since then, so that ages come out right. */
export function dateOf(moment: Moment, now: Moment): number {
  const wallMs = Math.round(now.wallMs - msSince(moment, now));
  return Math.abs(wallMs - moment.wallMs) < DATE_STEP_MS ? moment.wallMs : wallMs;
}
