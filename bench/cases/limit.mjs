// What the preloaded library adds, over a stand-in for the kernel driver that answers at once.
import { execFileSync } from 'node:child_process';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { JobCount, limitEnvironment } from '../../dist/limit/index.js';
import { overKernelDriver } from '../../test/limit/support/programs.mjs';
import { median, row } from '../row.mjs';

const ROUNDS = 15;
const ROWS = [
  { key: 'allocation', work: 'an allocation, with 10,000 blocks live', unit: 'µs', ns: 1000, atMost: 2 },
  { key: 'other', work: 'any other `ioctl`', unit: 'ns', ns: 1, atMost: 50 },
  { key: 'control', work: "another of NVIDIA's control calls", unit: 'ns', ns: 1, atMost: 50 },
  { key: 'start', work: "a process's start", unit: 'ms', ns: 1e6, atMost: 1 },
];

export default async function measure() {
  const folder = mkdtempSync(join(tmpdir(), 'vramkit-bench-'));
  const count = new JobCount(join(folder, 'count'), 100 * 2 ** 30);
  const guarded = new JobCount(join(folder, 'guarded'), null);
  try {
    // The job stays within this size, so it asks no holder.
    guarded.guard(1, 100 * 2 ** 30);
    const sides = [{}, limitEnvironment(count, false, {}), limitEnvironment(guarded, false, {})];
    const program = overKernelDriver('timer.c');
    const rounds = Array.from({ length: ROUNDS }, () => sides.map((env) => JSON.parse(execFileSync(program, { env }))));
    for (const each of [count, guarded])
      if (!(each.read().cards[0]?.peakBytes > 10_000 * 2 ** 21)) throw new Error('the library counted nothing');
    const timeOf = (side, key) => median(rounds.map((round) => round[side][key]));
    const rows = ROWS.map(({ key, work, unit, ns, atMost }) => {
      const [plain, limited] = [0, 1].map((side) => timeOf(side, key) / ns);
      const show = (time) => `${Number(time.toPrecision(3))} ${unit}`;
      return row({
        work: `${work}: ${show(limited)}`,
        beside: `with no limit: ${show(plain)}; ${unit} added`,
        value: limited - plain,
        atMost,
      });
    });
    const [limitedUs, guardedUs] = [1, 2].map((side) => timeOf(side, 'allocation') / 1000);
    const underGuard = row({
      work: `an allocation within the size, under the guard: ${guardedUs.toPrecision(3)} µs`,
      beside: `under a limit: ${limitedUs.toPrecision(3)} µs`,
      value: guardedUs / limitedUs,
      atMost: 1.1,
    });
    return [...rows, underGuard];
  } finally {
    count.remove();
    guarded.remove();
    rmSync(folder, { recursive: true });
  }
}
