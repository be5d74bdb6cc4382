// Thirty `vramkit run`s of one key, started at once on two 24 GiB cards with nothing in the history.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import { row } from '../row.mjs';
import { onSimulatedHost } from '../simulated-host.mjs';

const JOBS = 30;
const [START_MS, WORK_MS] = [1000, 3000];
const cwd = fileURLToPath(new URL('../..', import.meta.url));

/** From the least to 5% more, in mixed order. The first to be measured is the smallest. */
const sizesMiB = (least) =>
  Array.from({ length: JOBS }, (_, index) => Math.round(least * (1 + (0.05 * ((index * 7) % JOBS)) / (JOBS - 1))));

/** Every sixth job is three times the size of the others. */
const UNEVEN_MIB = Array.from({ length: JOBS }, (_, index) => (index % 6 === 5 ? 3 : 1) * 4096);

const sweep = (sizes, flagsFor) =>
  onSimulatedHost('2x24G', async () => {
    const startedAt = performance.now();
    const ends = sizes.map((size) => {
      const job = [process.execPath, 'dist/cli/demo/job.js', size * 2 ** 20, START_MS, WORK_MS].map(String);
      const args = ['dist/cli/main.js', 'run', '--key', 'sweep', ...flagsFor(size), '--', ...job];
      return once(spawn(process.execPath, args, { cwd, stdio: 'ignore' }), 'exit');
    });
    const lost = (await Promise.all(ends)).filter(([status]) => status !== 0).length;
    const ms = performance.now() - startedAt;
    return { lost, ms, words: `${(ms / 1000).toFixed(1)} s, ${lost} lost` };
  });

async function compare(sizes, words, flags, atMost) {
  const given = await sweep(sizes, (size) => ['--vram', `${size}M`]);
  const auto = await sweep(sizes, () => flags);
  const result = row({
    work: `${JOBS} jobs of ${words}, \`${flags.join(' ')}\`: ${auto.words}`,
    beside: `given their true sizes: ${given.words}. One job's length is taken off first`,
    value: (auto.ms - START_MS - WORK_MS) / given.ms,
    atMost,
  });
  const goal = [result.goal, 'none lost'].filter(Boolean).join(', ');
  return { given, row: { ...result, goal, met: result.met && auto.lost === 0 } };
}

const compareEven = (least, atMost) =>
  compare(sizesMiB(least), `${least} MiB and up to 5% more`, ['--vram', 'auto'], atMost);

export default async () => {
  const usual = await compareEven(5120, 1.15);
  const alone = await sweep(sizesMiB(5120), () => []);
  // Four of these fit on a card, but only three with the headroom.
  const unlucky = await compareEven(5800);
  const uneven = await compare(UNEVEN_MIB, '4 GiB, every sixth of 12 GiB', ['--vram', 'auto', '--retries', '2']);
  return [
    usual.row,
    row({
      work: `the same, one job a card: ${alone.words}`,
      beside: usual.given.words,
      value: alone.ms / usual.given.ms,
    }),
    unlucky.row,
    uneven.row,
  ];
};
