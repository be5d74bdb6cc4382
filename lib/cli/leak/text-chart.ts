import type { Sample } from '../../leak/recording';
import type { CardReport, LeakReport } from '../../leak/types';
import { formatBytes, formatDuration } from '../../text/quantities';
import { extremes, phasesOf, rangeOf } from './plot';

const ROWS = 8;
const BLOCKS = ' ▁▂▃▄▅▆▇█';
const GUTTER = 10;

/** Memory over time in block characters. The axis is dotted under the warm-up and the rest. */
export function textChart(samples: readonly Sample[], card: CardReport, report: LeakReport, width: number): string[] {
  const { durationMs } = report;
  const count = Math.max(20, Math.min(100, width - GUTTER - 4));
  const [low, high] = rangeOf(samples, card, durationMs);
  const timeAt = (column: number) => ((column + 0.5) / count) * durationMs;

  let held = 0;
  const eighths = extremes(samples, durationMs, count).map((column, index) => {
    const bytes = Math.max(...column.map(({ usedBytes }) => usedBytes));
    if (column.length > 0) held = 1 + Math.round(((bytes - low) / (high - low)) * (8 * ROWS - 1));
    else if (timeAt(index) > (samples.at(-1)?.atMs ?? 0)) held = 0;
    return held;
  });
  const rows = Array.from({ length: ROWS }, (_, row) => {
    const label = row === 0 ? formatBytes(high) : row === ROWS - 1 ? formatBytes(low) : '';
    const blocks = eighths.map((height) => BLOCKS[Math.max(0, Math.min(8, height - 8 * (ROWS - 1 - row)))]);
    return `${label.padStart(GUTTER)} ${label ? '┤' : '│'}${blocks.join('')}`.trimEnd();
  });

  const load = phasesOf(samples, report).find(({ name }) => name === 'load');
  const axis = eighths.map((_, index) =>
    load && timeAt(index) >= load.fromMs && timeAt(index) <= load.toMs ? '─' : '┄',
  );
  const indent = ' '.repeat(GUTTER + 1);
  return [...rows, `${indent}└${axis.join('')}`, `${indent}0${formatDuration(durationMs).padStart(count)}`];
}
