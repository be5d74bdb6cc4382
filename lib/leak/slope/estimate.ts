// Estimates how fast memory is still growing at the end of a trace, which is one card's readings in order of time.
//
// A straight line through all readings would take a burst of requests for a leak. So we follow the floor: the low points
// of memory use, which only a leak can raise. Read the folder in this order:
//
//   thin.ts           keeps the lowest reading of each short stretch of time
//   floor.ts          drops the readings whose memory was later given back, which leaves the floor
//   pieces.ts         cuts the floor into straight pieces
//   steps.ts          measures the jumps between those pieces
//   floor-growth.ts   chooses the line that describes the floor's latest growth
//   medians.ts        finds a leak in a server that is too busy to show its floor
//   cycles.ts         clears a job that only repeats itself
//
// Every length of time here is a share of the trace, so a run of five seconds is read like one of five hours.
import { Cycles } from './cycles';
import { growthOfFloor } from './floor-growth';
import { type Growth, growthAlong, isOver, isUnder } from './growth';
import { Line, MINUTE_MS, type Readings } from './line';
import { risingMedians } from './medians';
import { thin } from './thin';

/** When the result is unclear, we thin the trace to each of these numbers of points and try again. */
const COARSE_POINT_COUNTS = [24, 12];
/** We look for rising medians in the whole trace, and then in its last 60%. */
const MEDIAN_SHARES = [1, 0.6];

/**
 * `limit` is the allowed growth in MiB a minute. It also tells us which differences are too small to matter.
 * `withWarmup` is `readings` with the warm-up before them. It is used only to recognise cycles.
 */
export function estimateGrowth(readings: Readings, withWarmup: Readings, limit: number): Growth {
  const growth = growthIgnoringCycles(readings, limit);
  if (isUnder(growth, limit)) return growth;
  // What looks like growth may be a job that repeats itself. It is, if the job keeps returning to the same level.
  const cycles = [readings, withWarmup].map((part) => new Cycles(part));
  const floors = cycles
    .flatMap((one) => one.floor() ?? [])
    .map(({ line, margin }) => ({ ...growthAlong(line, 0), margin }));
  const steady = floors.find((floor) => isUnder(floor, limit));
  if (steady) return steady;
  // If the trace may have ended in the rising part of a cycle, we cannot tell. An infinite margin says so.
  const endsInMidCycle = isOver(growth, limit) && cycles.some((one) => one.mayExplainRise(growth.from, growth.to));
  return endsInMidCycle ? { ...growth, margin: Infinity } : growth;
}

function growthIgnoringCycles(readings: Readings, limit: number): Growth {
  const traceMinutes = ((readings.atMs.at(-1) ?? 0) - (readings.atMs[0] ?? 0)) / MINUTE_MS;
  let growth = growthOfFloor(thin(readings), traceMinutes, limit);
  // Memory that swings up and down without a pause looks like heavy noise. With fewer points, each point is the lowest
  // reading of a whole swing, and the noise goes away.
  for (const count of COARSE_POINT_COUNTS) {
    if (growth.shape !== 'line' || isOver(growth, limit) || (isUnder(growth, limit) && growth.margin < limit)) break;
    const lows = thin(readings, count);
    const coarse = growthOfFloor(lows, traceMinutes, limit);
    // So few points can fall into straight pieces by luck. We therefore claim no more certainty than one line through
    // all of them gives.
    const margin = Math.max(coarse.margin, new Line(lows).margin(0));
    if (margin < growth.margin / 2) growth = { ...coarse, margin };
  }
  if (isOver(growth, limit)) return growth;
  const medianLines = MEDIAN_SHARES.flatMap((share) => risingMedians(readings, share, limit) ?? []);
  return medianLines.map((line) => growthAlong(line, 0)).find((medians) => isOver(medians, limit)) ?? growth;
}
