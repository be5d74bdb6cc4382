// How fast memory is still growing at the end of a trace. Every length here is a share of the trace, so a run of five
// seconds is read like one of five hours.
import { climbingBulk } from './bulk';
import { Cycles } from './cycles';
import { growthOfFloor } from './floor-growth';
import { along, type Growth, isOver, isUnder } from './growth';
import { Line, MINUTE_MS, type Readings } from './line';
import { thin } from './thin';

/** The numbers of points at which an unclear trace is looked at again. */
const COARSER = [24, 12];
/** The last shares of the trace in which the bulk of the readings is looked at. */
const BULK_SHARES = [1, 0.6];

/**
 * `limit`, in MiB a minute, sets the scale of what is worth telling apart. `withWarmup` starts earlier than `readings`,
 * and only serves to show what comes back.
 */
export function estimateGrowth(readings: Readings, withWarmup: Readings, limit: number): Growth {
  const growth = growthOfReadings(readings, limit);
  if (isUnder(growth, limit)) return growth;
  const cycles = [readings, withWarmup].map((part) => new Cycles(part));
  const floors = cycles.flatMap((one) => one.floor() ?? []).map(({ line, margin }) => ({ ...along(line, 0), margin }));
  const steady = floors.find((floor) => isUnder(floor, limit));
  if (steady) return steady;
  const unfinished = isOver(growth, limit) && cycles.some((one) => one.explains(growth.from, growth.to));
  return unfinished ? { ...growth, margin: Infinity } : growth;
}

function growthOfReadings(readings: Readings, limit: number): Growth {
  const span = ((readings.atMs.at(-1) ?? 0) - (readings.atMs[0] ?? 0)) / MINUTE_MS;
  let growth = growthOfFloor(thin(readings), span, limit);
  // A cycle that never rests looks like noise, until each point is the lowest of a whole turn.
  for (const count of COARSER) {
    if (growth.shape !== 'line' || isOver(growth, limit) || (isUnder(growth, limit) && growth.margin < limit)) break;
    const lows = thin(readings, count);
    const coarse = growthOfFloor(lows, span, limit);
    // So few points can be cut into pieces that fit by luck, so the line through them all must be as sure.
    const margin = Math.max(coarse.margin, new Line(lows).margin(0));
    if (margin < growth.margin / 2) growth = { ...coarse, margin };
  }
  if (isOver(growth, limit)) return growth;
  const bulks = BULK_SHARES.flatMap((share) => climbingBulk(readings, share, limit) ?? []);
  return bulks.map((line) => along(line, 0)).find((bulk) => isOver(bulk, limit)) ?? growth;
}
