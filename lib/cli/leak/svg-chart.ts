import type { Trace } from '../../leak/trace';
import type { CardReport, LeakReport } from '../../leak/types';
import { formatBytes, formatDuration, MiB } from '../../text/quantities';
import { type Markup, markup } from './markup';
import { phasesOf, rangeOf, stretchesOf } from './plot';

const [WIDTH, HEIGHT] = [900, 320];
const [LEFT, RIGHT, TOP, BOTTOM] = [72, 880, 24, 292];
const BYTE_STEPS = Array.from({ length: 24 }, (_, power) => MiB * 2 ** power);
const TIME_STEPS = [100, 250, 500, ...[1, 2, 5, 10, 15, 30].flatMap((count) => [count * 1000, count * 60_000])];
const HOUR_STEPS = [1, 2, 4, 6, 12, 24, 48, 96, 168].map((hours) => hours * 3_600_000);

/** The multiples, within the range, of the smallest step that gives few enough. */
function ticks(from: number, to: number, steps: number[]): number[] {
  const least = (to - from) / 8;
  const step = steps.toSorted((a, b) => a - b).find((size) => size >= least) ?? least;
  const first = Math.ceil(from / step);
  return Array.from({ length: Math.floor(to / step) - first + 1 }, (_, index) => (first + index) * step);
}

/** Memory over time, on its phases, with the trend that was judged and the limit of `peak` where it is in view. */
export function svgChart(trace: Trace, card: CardReport, report: LeakReport): Markup {
  const { trend, totalBytes, gates } = card;
  const [least, most] = rangeOf(trace, card, report.durationMs);
  const [low, high] = [Math.max(0, least - (most - least) / 12), most + (most - least) / 12];
  const x = (atMs: number) => LEFT + (atMs / (report.durationMs || 1)) * (RIGHT - LEFT);
  const y = (bytes: number) => BOTTOM - ((bytes - low) / (high - low)) * (BOTTOM - TOP);
  const level = (kind: string, bytes: number) =>
    markup`<line class="${kind}" x1="${LEFT}" x2="${RIGHT}" y1="${y(bytes)}" y2="${y(bytes)}"/>`;

  const phases = phasesOf(trace, report).map(({ name, fromMs, toMs }) => {
    const [from, to] = [x(fromMs), x(toMs)];
    // The outer phases are narrow, so their names may reach inwards.
    const [at, anchor] = { 'warm-up': [from, 'start'], load: [(from + to) / 2, 'middle'], 'cool-down': [to, 'end'] }[
      name
    ];
    return markup`<rect class="${name}" x="${from}" y="${TOP}" width="${to - from}" height="${BOTTOM - TOP}"/>
<text x="${at}" y="${TOP - 8}" text-anchor="${anchor}">${name}</text>`;
  });
  const sizes = ticks(low, high, BYTE_STEPS).map(
    (bytes) =>
      markup`${level('grid', bytes)}<text x="${LEFT - 8}" y="${y(bytes) + 4}" text-anchor="end">${formatBytes(bytes)}</text>`,
  );
  const times = ticks(0, report.durationMs, [...TIME_STEPS, ...HOUR_STEPS]).map(
    (atMs) =>
      markup`<text x="${x(atMs)}" y="${BOTTOM + 20}" text-anchor="middle">${atMs ? formatDuration(atMs) : '0'}</text>`,
  );
  const limit = gates.find(({ name }) => name === 'peak')?.limit ?? 100;
  const limitBytes = ((totalBytes ?? Infinity) * limit) / 100;
  const ceiling =
    limitBytes > low &&
    limitBytes < high &&
    markup`${level('limit', limitBytes)}<text x="${LEFT + 6}" y="${y(limitBytes) - 6}">${limit}% of the card</text>`;
  const lines = stretchesOf(trace, report.durationMs, RIGHT - LEFT).map((marks) => {
    const points = marks.map(({ atMs, usedBytes }) => markup`${x(atMs)},${y(usedBytes)} `);
    return markup`<polyline class="memory" points="${points}"/>`;
  });
  const judged =
    trend &&
    markup`<line class="trend" x1="${x(trend.fromMs)}" y1="${y(trend.fromBytes)}" x2="${x(trend.toMs)}" y2="${y(trend.toBytes)}"/>`;

  return markup`<svg viewBox="0 0 ${WIDTH} ${HEIGHT}" role="img" aria-label="Memory over time: ${card.label}">
${[phases, sizes, times, ceiling]}
${lines}${judged}
</svg>`;
}
