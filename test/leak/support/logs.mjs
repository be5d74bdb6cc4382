import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { scratch } from '../../support/scratch.mjs';

/** Twenty minutes, across midnight and a month's end, as nvidia-smi logs them. Card 1 gains 120 MiB a minute. */
export function smiLog() {
  const rows = Array.from({ length: 121 }, (_, round) =>
    [6000, 900 + 20 * round].map((used, index) => {
      const time = new Date(Date.UTC(2026, 0, 31, 23, 50, 10 * round, 120 + index)).toISOString();
      return `${time.replaceAll('-', '/').replace('T', ' ').slice(0, -1)}, ${index}, ${used} MiB, 24564 MiB\n`;
    }),
  );
  return `timestamp, index, memory.used [MiB], memory.total [MiB]\n${rows.flat().join('')}`;
}

/** `round` gives the lines for one reading, every ten seconds. Its `used` gains 180 MiB a minute. */
export function log(header, round, { count = 60, start = '2026-03-03T10:00:00Z' } = {}) {
  const rounds = Array.from({ length: count }, (_, n) => {
    const ms = Date.parse(start) + n * 10_000;
    const iso = new Date(ms).toISOString();
    return round({ n, ms, iso, day: iso.slice(0, 10), clock: iso.slice(11, 19), used: 4000 + 30 * n });
  });
  return `${[header, rounds].flat(2).join('\n')}\n`;
}

export function saved(content, name = 'gpu.csv') {
  const path = join(scratch(), name);
  writeFileSync(path, content);
  return path;
}

/** The path of a file in ../logs. The PyTorch recordings are of a real H200; the others have the shapes of published logs. */
export const kept = (name) => fileURLToPath(new URL(`../logs/${name}`, import.meta.url));
