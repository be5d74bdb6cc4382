import { formatDuration, MiB, plural } from '../text/quantities';
import { whilePresent } from './absence';
import type { Limits } from './limits';
import type { Sample } from './recording';
import { estimateGrowth, type Growth } from './slope/growth';
import { highest, Line, pairs } from './slope/line';
import type { Gate, Trend } from './types';

export const FEWEST_SAMPLES = 8;
const MINUTE_MS = 60_000;

export interface SlopeFinding {
  gate: Gate;
  trend: Trend | null;
  rSquared: number | null;
}

const spanMs = (samples: readonly Sample[]) => (samples.at(-1)?.atMs ?? 0) - (samples[0]?.atMs ?? 0);

/** Judges the samples from the end of the warm-up to the end of the load. */
export function slopeGate(
  samples: readonly Sample[],
  { warmupMs, maxSlopeMiBPerMin: limit }: Limits,
  loadEndMs: number | null,
  restartsMs: readonly number[],
): SlopeFinding {
  const gate = (status: Gate['status'], value: number | null, message: string): Gate => {
    return { name: 'slope', status, value, limit, unit: 'MiB/min', message };
  };
  const unknown = (message: string) => ({ gate: gate('inconclusive', null, message), trend: null, rSquared: null });

  const [fromMs, toMs] = [samples[0]?.atMs ?? 0, loadEndMs ?? samples.at(-1)?.atMs ?? 0];
  // Growth is judged within one life of the server: the longest, less its own warm-up.
  const lives = pairs([fromMs, ...restartsMs.filter((atMs) => atMs < toMs), toMs]).map(([born, died]) =>
    samples.filter(({ atMs }) => atMs >= born + warmupMs && atMs <= died),
  );
  const life = highest(lives, spanMs) ?? [];
  const loadMs = toMs - fromMs - warmupMs;
  if (lives.length > 1 && spanMs(life) < loadMs / 3) return unknown('the server never ran for long enough to tell');
  const judged = whilePresent(life);
  const count = judged.reduce((moments, { atMs }, index) => moments + Number(atMs !== judged[index + 1]?.atMs), 0);
  if (count < FEWEST_SAMPLES) {
    const found = `${plural(count, 'sample')} after the ${formatDuration(warmupMs)} warm-up`;
    return unknown(`only ${found}; it takes ${FEWEST_SAMPLES}. Run for longer or sample more often`);
  }

  const points = judged.map(({ atMs, usedBytes }) => ({ minute: atMs / MINUTE_MS, mib: usedBytes / MiB }));
  const growth = estimateGrowth(points, limit);
  if (!Number.isFinite(growth.margin)) return unknown('memory rises and falls too slowly for a run of this length');
  const [status, message] = decide(growth, limit, lives.length > 1 ? null : blindShare(life, toMs, loadMs));
  const trend = {
    fromMs: Math.round(growth.from.minute * MINUTE_MS),
    toMs: Math.round(growth.to.minute * MINUTE_MS),
    fromBytes: Math.round(growth.from.mib * MiB),
    toBytes: Math.round(growth.to.mib * MiB),
    marginMiBPerMin: growth.margin,
  };
  return { gate: gate(status, growth.slope, message), trend, rSquared: new Line(points).rSquared };
}

/** The longest time without a sample, as a share of the load. */
function blindShare(samples: readonly Sample[], toMs: number, loadMs: number): number {
  let [lastMs, longestMs] = [toMs - loadMs, 0];
  for (const { atMs } of samples) {
    longestMs = Math.max(longestMs, atMs - lastMs);
    lastMs = atMs;
  }
  return Math.max(longestMs, toMs - lastMs) / loadMs;
}

/** `blind` is null when the server restarted. */
function decide({ shape, slope, margin }: Growth, limit: number, blind: number | null): [Gate['status'], string] {
  const give = `(±${margin.toFixed(1)})`;
  if (shape === 'given-back') {
    return ['inconclusive', 'rose for most of the run and then fell: a restart, the end of the load or a slow cycle'];
  }
  if (slope - margin >= limit) return ['fail', `still growing${shape === 'stairs' ? ', in steps' : ''} ${give}`];
  if (slope + margin >= limit) return ['inconclusive', `too near the limit for this noise ${give}. Run for longer`];
  if (blind === null) return ['inconclusive', 'a restart may hide a leak'];
  if (blind > 1 / 3) return ['inconclusive', `no samples for ${Math.round(blind * 100)}% of the load`];
  return ['pass', `${slope > margin ? 'growing, within the limit' : 'not growing'} ${give}`];
}
