/** A point in time. Waits go by `clockMs`, so that setting the date changes nothing. */
export interface Moment {
  /** Milliseconds since 1970, for people to read. */
  wallMs: number;
  /** The host's monotonic clock, which all its processes share. Null in what vramkit 0.1 wrote. */
  clockMs: number | null;
}

export interface Now extends Moment {
  clockMs: number;
}

export const readClock = (): Now => ({ wallMs: Date.now(), clockMs: Number(process.hrtime.bigint()) / 1e6 });

/** Negative if `moment` is still to come. */
export function msSince(moment: Moment, now: Moment): number {
  return moment.clockMs === null || now.clockMs === null ? now.wallMs - moment.wallMs : now.clockMs - moment.clockMs;
}
