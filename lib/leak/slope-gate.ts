import { formatDuration, MiB, plural } from '../text/quantities';
import { beforeExit, whilePresent } from './absence';
import type { Limits } from './limits';
import { estimateGrowth } from './slope/estimate';
import { type Growth, isOver } from './slope/growth';
import { highest, Line, MINUTE_MS, pairs } from './slope/line';
import type { Trace } from './trace';
import type { Gate, Trend } from './types';

export const FEWEST_SAMPLES = 8;

export interface SlopeFinding {
  gate: Gate;
  trend: Trend | null;
  rSquared: number | null;
}

/** Whether growth is real, however slow. Noise alone lifts one slope in twenty above its margin, but hardly any to twice that. */
export const isGrowing = (slope: number, margin: number) => slope > 2 * margin;

/** Judges the samples from the end of the warm-up to the end of the load. */
export function slopeGate(
  trace: Trace,
  { warmupMs, maxSlopeMiBPerMin: limit }: Limits,
  loadEndMs: number | null,
  restartsMs: readonly number[],
): SlopeFinding {
  const gate = (status: Gate['status'], value: number | null, message: string): Gate => {
    return { name: 'slope', status, value, limit, unit: 'MiB/min', message };
  };
  const unknown = (message: string) => ({ gate: gate('inconclusive', null, message), trend: null, rSquared: null });
  if (trace.length === 0) return unknown('no memory figures');

  const [fromMs, toMs] = [trace.atMs[0] ?? 0, loadEndMs ?? trace.atMs.at(-1) ?? 0];
  // Growth is judged within one life of the server: the longest, less its own warm-up.
  const lives = pairs([fromMs, ...restartsMs.filter((atMs) => atMs < toMs), toMs]).map(([born, died]) =>
    trace.between(born + warmupMs, died),
  );
  const life = highest(lives, ({ spanMs }) => spanMs) as Trace;
  const loadMs = toMs - fromMs - warmupMs;
  if (lives.length > 1 && life.spanMs < loadMs / 3) return unknown('the server never ran for long enough to tell');
  let judged = whilePresent(life);
  const count = momentsIn(judged);
  if (count < FEWEST_SAMPLES) {
    const found = `${plural(count, 'sample')} after the ${formatDuration(warmupMs)} warm-up`;
    return unknown(`only ${found}; it takes ${FEWEST_SAMPLES}. Run for longer or sample more often`);
  }

  const lifeMs = life.atMs[0] as number;
  const growthOf = (part: Trace) =>
    estimateGrowth(part, trace.between(lifeMs - warmupMs, part.atMs.at(-1) as number), limit);
  let growth = growthOf(judged);
  // A log does not say when its program exited, and the fall at the exit makes all before it look given back.
  const run = loadEndMs === null && !isOver(growth, limit) ? beforeExit(life) : null;
  if (run && momentsIn(run) >= FEWEST_SAMPLES) {
    const rise = growthOf(run);
    // A rise that ends in such a fall may also be one long cycle, so it neither passes nor fails.
    if (isOver(rise, limit)) [judged, growth] = [run, { ...rise, shape: 'given-back' }];
    // A short stretch may be only a burst of a program that is still running, so it does not stand for the whole trace.
    else if (run.spanMs >= life.spanMs / 2) [judged, growth] = [run, rise];
  }
  if (!Number.isFinite(growth.margin)) return unknown('memory rises and falls too slowly for a run of this length');
  const [status, message] = decide(growth, limit, lives.length > 1 ? null : blindShare(life, toMs, loadMs));
  const trend = {
    fromMs: Math.round(growth.from.minute * MINUTE_MS),
    toMs: Math.round(growth.to.minute * MINUTE_MS),
    fromBytes: Math.round(growth.from.mib * MiB),
    toBytes: Math.round(growth.to.mib * MiB),
    marginMiBPerMin: growth.margin,
  };
  return { gate: gate(status, growth.slope, message), trend, rSquared: Line.through(judged).rSquared };
}

/** How many readings have a time of their own. */
const momentsIn = ({ atMs }: Trace) => atMs.reduce((count, ms, index) => count + Number(ms !== atMs[index + 1]), 0);

/** The longest time without a sample, as a share of the load. */
function blindShare(trace: Trace, toMs: number, loadMs: number): number {
  let [lastMs, longestMs] = [toMs - loadMs, 0];
  for (const atMs of trace.atMs) {
    longestMs = Math.max(longestMs, atMs - lastMs);
    lastMs = atMs;
  }
  return Math.max(longestMs, toMs - lastMs) / loadMs;
}

/** `blind` is null when the server restarted. */
function decide({ shape, slope, margin }: Growth, limit: number, blind: number | null): [Gate['status'], string] {
  const give = `(±${(Math.ceil(10 * margin) / 10).toFixed(1)})`;
  if (shape === 'given-back') {
    return ['inconclusive', 'rose for most of the run and then fell: a restart, the end of the load or a slow cycle'];
  }
  if (slope - margin >= limit) return ['fail', `still growing${shape === 'stairs' ? ', in steps' : ''} ${give}`];
  if (slope + margin >= limit && shape === 'stairs') {
    return ['inconclusive', `too few or too uneven steps to tell whether they go on ${give}. Run for longer`];
  }
  if (slope + margin >= limit)
    return ['inconclusive', `too near the limit to tell, given the noise ${give}. Run for longer`];
  if (blind === null) return ['inconclusive', 'a restart may hide a leak'];
  if (blind > 1 / 3) return ['inconclusive', `no samples for ${Math.round(blind * 100)}% of the load`];
  return ['pass', `${isGrowing(slope, margin) ? 'growing, within the limit' : 'not growing'} ${give}`];
}
