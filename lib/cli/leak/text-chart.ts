import type { Trace } from '../../leak/trace';
import type { CardReport, LeakReport } from '../../leak/types';
import { formatBytes, formatDuration } from '../../text/quantities';
import { phasesOf, rangeOf, stretchesOf } from './plot';

const ROWS = 8;
const BLOCKS = ' ▁▂▃▄▅▆▇█';
const GUTTER = 10;

/** Memory over time in block characters. The axis is dotted under the warm-up and the cool-down. */
export function textChart(trace: Trace, card: CardReport, report: LeakReport, width: number): string[] {
  const { durationMs } = report;
  const count = Math.max(20, Math.min(100, width - GUTTER - 4));
  const [low, high] = rangeOf(trace, card, durationMs);
  const timeAt = (column: number) => ((column + 0.5) / count) * durationMs;

  const eighths: number[] = Array(count).fill(0);
  for (const marks of stretchesOf(trace, durationMs, count)) {
    marks.forEach(({ column, usedBytes }, index) => {
      const height = 1 + Math.round(((usedBytes - low) / (high - low)) * (8 * ROWS - 1));
      eighths[column] = Math.max(eighths[column] ?? 0, height);
      // A level holds until the next reading, but not across a gap.
      eighths.fill(height, column + 1, marks[index + 1]?.column ?? 0);
    });
  }
  const rows = Array.from({ length: ROWS }, (_, row) => {
    const label = row === 0 ? formatBytes(high) : row === ROWS - 1 ? formatBytes(low) : '';
    const blocks = eighths.map((height) => BLOCKS[Math.max(0, Math.min(8, height - 8 * (ROWS - 1 - row)))]);
    return `${label.padStart(GUTTER)} ${label ? '┤' : '│'}${blocks.join('')}`.trimEnd();
  });

  const load = phasesOf(trace, report).find(({ name }) => name === 'load');
  const axis = eighths.map((_, index) =>
    load && timeAt(index) >= load.fromMs && timeAt(index) <= load.toMs ? '─' : '┄',
  );
  const indent = ' '.repeat(GUTTER + 1);
  return [...rows, `${indent}└${axis.join('')}`, `${indent}0${formatDuration(durationMs).padStart(count)}`];
}
