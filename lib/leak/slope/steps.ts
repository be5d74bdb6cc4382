// The jumps between the straight pieces of a floor. One is a start-up or a cache; several in a row are a leak.
import { along, type Growth } from './growth';
import { highest, Line, type Point, pairs } from './line';

/** Narrower stairs, as a share of the trace, are as good as a line. */
const NARROWEST_STAIR = 0.1;
/** Stairs whose last step lies further back than this share have ended. */
const WIDEST_STAIR = 0.42;
/** A rise that is over within this share of the trace is one step, as when a model loads. */
export const LONGEST_STEP = 0.08;

export interface Step {
  /** The last moment before it, and the first after it. */
  start: number;
  minute: number;
  height: number;
  /** The height, less what the slopes on either side explain across a gap. */
  sudden: number;
  /** The level just after it. */
  mib: number;
}

function jumpBetween(before: Line, after: Line): Step {
  const mib = after.at(after.from);
  const height = mib - before.at(before.to);
  const explained = Math.max(0, before.slope, after.slope) * (after.from - before.to);
  return { start: before.to, minute: after.from, mib, height, sudden: height - explained };
}

/** The jumps that stand out from the noise, and matter beside the limit. */
export function stepsOf(pieces: readonly Line[], noise: number, span: number, limit: number): Step[] {
  return pairs(pieces)
    .map(([before, after]) => jumpBetween(before, after))
    .filter(({ sudden }) => sudden > Math.max(2 * noise, NARROWEST_STAIR * span * limit));
}

/** The line through `recent`, with its largest step taken out: one step is not growth that goes on. */
export function withoutLargestStep(recent: readonly Point[], pieces: readonly Line[], span: number): Line {
  const steps = pieces.flatMap((before, index) =>
    pieces
      .slice(index + 1)
      .filter((after, skipped) => skipped === 0 || after.from - before.to <= LONGEST_STEP * span)
      .map((after) => jumpBetween(before, after)),
  );
  const inside = steps.filter(({ minute, height }) => height > 0 && minute > (recent[0]?.minute ?? 0));
  const { start = 0, minute: at = 0, height = 0 } = highest(inside, (step) => step.height) ?? {};
  // The longer side stays where it is, so that a chart shows the line on the readings.
  const [before, after] = at > (recent[recent.length >> 1]?.minute ?? 0) ? [0, -height] : [height, 0];
  const outside = recent.filter(({ minute }) => minute <= start || minute >= at);
  return new Line(outside.map(({ minute, mib }) => ({ minute, mib: mib + (minute < at ? before : after) })));
}

/** The pace of the recent steps, top to top, unless the next one is overdue or they began within the last `shortest` minutes. */
export function staircase(
  steps: readonly Step[],
  end: number,
  span: number,
  noise: number,
  shortest: number,
): Growth | null {
  const count = steps.filter(({ minute }) => minute >= end - span / 2).length;
  const recent = steps.slice(-Math.max(3, count));
  const [from, to] = [recent[0], recent.at(-1)];
  if (!from || !to || from === to || end - from.minute < shortest) return null;
  const widest = Math.max(...pairs(recent).map(([before, after]) => after.minute - before.minute));
  const pause = end - to.minute;
  if (pause > Math.min(1.5 * widest, WIDEST_STAIR * span)) return null;
  // A step lies anywhere between the readings on either side of it.
  const line = new Line(recent.map(({ start, minute, mib }) => ({ minute: (start + minute) / 2, mib })));
  const timing = Math.max(...recent.map(({ start, minute }) => minute - start)) / Math.sqrt(12);
  // Two steps show no pace, and so cannot be told from none.
  const margin = Math.min(Math.abs(line.slope), line.margin(Math.hypot(noise / 2, timing * line.slope)));
  return { ...along(line, 0), shape: 'stairs', margin };
}
