// A step is a jump from one straight piece of the floor to the next. A single step is a model that loads or a cache that
// fills. Steps that keep coming are a leak, and we call them stairs.
import { type Growth, growthAlong } from './growth';
import { highest, Line, type Point, pairs } from './line';

/** A jump is a step only if a leak at the limit would need this share of the trace to add as much. A line fits smaller ones. */
const NARROWEST_STAIR_SHARE = 0.1;
/** If no step has come for this share of the trace, the stairs have ended. */
const WIDEST_STAIR_SHARE = 0.42;
/** A rise that is over within this share of the trace is one step, as when a model loads. */
export const LONGEST_STEP_SHARE = 0.08;

interface Step {
  /** The minute of the last reading before the step. */
  start: number;
  /** The minute of the first reading after the step. */
  minute: number;
  /** In MiB. */
  height: number;
  /** The part of the height that is a true jump, and not steady growth during the time between the two readings. */
  suddenMiB: number;
  /** The memory in use just after the step. */
  mib: number;
}

function jumpBetween(before: Line, after: Line): Step {
  const mib = after.at(after.from);
  const height = mib - before.at(before.to);
  const explained = Math.max(0, before.slope, after.slope) * (after.from - before.to);
  return { start: before.to, minute: after.from, mib, height, suddenMiB: height - explained };
}

/** The jumps that are too large to be noise, and large enough to matter at this limit. */
export function stepsOf(pieces: readonly Line[], noise: number, traceMinutes: number, limit: number): Step[] {
  return pairs(pieces)
    .map(([before, after]) => jumpBetween(before, after))
    .filter(({ suddenMiB }) => suddenMiB > Math.max(2 * noise, NARROWEST_STAIR_SHARE * traceMinutes * limit));
}

/** The line that `recent` would follow if its largest step had not happened, since one step is not continuing growth. */
export function withoutLargestStep(recent: readonly Point[], pieces: readonly Line[], traceMinutes: number): Line {
  // A model that loads over several readings makes several short pieces, so a step may skip pieces.
  const steps = pieces.flatMap((before, index) =>
    pieces
      .slice(index + 1)
      .filter((after, skipped) => skipped === 0 || after.from - before.to <= LONGEST_STEP_SHARE * traceMinutes)
      .map((after) => jumpBetween(before, after)),
  );
  const inside = steps.filter(({ minute, height }) => height > 0 && minute > (recent[0]?.minute ?? 0));
  const { start = 0, minute: at = 0, height = 0 } = highest(inside, (step) => step.height) ?? {};
  // We remove the step by shifting the side that has fewer points, so that a chart draws the line on most of the readings.
  const [before, after] = at > (recent[recent.length >> 1]?.minute ?? 0) ? [0, -height] : [height, 0];
  const outside = recent.filter(({ minute }) => minute <= start || minute >= at);
  return new Line(outside.map(({ minute, mib }) => ({ minute, mib: mib + (minute < at ? before : after) })));
}

/**
 * The growth along the tops of the recent steps. `end` is the floor's last minute. Null if there are fewer than two steps,
 * if they all came within the last `shortestMinutes`, or if the next step is overdue.
 */
export function growthOfStairs(
  steps: readonly Step[],
  end: number,
  traceMinutes: number,
  noise: number,
  shortestMinutes: number,
): Growth | null {
  const count = steps.filter(({ minute }) => minute >= end - traceMinutes / 2).length;
  const recent = steps.slice(-Math.max(3, count));
  const [from, to] = [recent[0], recent.at(-1)];
  if (!from || !to || from === to || end - from.minute < shortestMinutes) return null;
  const longestGap = Math.max(...pairs(recent).map(([before, after]) => after.minute - before.minute));
  const pause = end - to.minute;
  if (pause > Math.min(1.5 * longestGap, WIDEST_STAIR_SHARE * traceMinutes)) return null;
  // We know only that a step came between two readings. We place it halfway, and count the doubt as noise.
  const line = new Line(recent.map(({ start, minute, mib }) => ({ minute: (start + minute) / 2, mib })));
  const timingNoise = Math.max(...recent.map(({ start, minute }) => minute - start)) / Math.sqrt(12);
  // Two steps do not show that more will follow. Their margin is then as large as their slope, so they never fail.
  const margin = Math.min(Math.abs(line.slope), line.margin(Math.hypot(noise / 2, timingNoise * line.slope)));
  return { ...growthAlong(line, 0), shape: 'stairs', margin };
}
