// What a history of 100,000 records adds to `vramkit run -- true`. The two sides take turns.
import { execFileSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { keyOf } from '../../dist/history/index.js';
import { linesOf, recordWith } from '../../test/history/support/records.mjs';
import { median, row } from '../row.mjs';
import { onSimulatedHost } from '../simulated-host.mjs';

const RECORDS = 100_000;
/** About as many as a file holds when it is moved aside. */
const OLDER = 60_000;
const ROUNDS = 60;
const cwd = fileURLToPath(new URL('../..', import.meta.url));

const CASES = {
  '`--vram 1G`': () => ['--vram', '1G'],
  '`--vram auto`, a key with recent runs': () => ['--vram', 'auto', '--key', 'known'],
  '`--vram auto`, a new key, which searches all': (round) => ['--vram', 'auto', '--key', keyOf('new', [round])],
};

export default () =>
  onSimulatedHost('2x24G', () => {
    const large = process.env.VRAMKIT_HISTORY;
    const small = `${large}.small`;
    const known = Array(10).fill(recordWith({ key: 'known' }));
    const others = Array.from({ length: RECORDS - known.length }, (_, index) =>
      recordWith({ key: keyOf('job', [index]) }),
    );
    writeFileSync(`${large}.1`, linesOf(others.slice(0, OLDER)));
    writeFileSync(large, linesOf([...others.slice(OLDER), ...known]));
    writeFileSync(small, linesOf(known));

    return Object.entries(CASES).map(([name, flagsFor]) => {
      const times = [[], []];
      for (let round = 0; round < ROUNDS; round++) {
        [large, small].forEach((VRAMKIT_HISTORY, side) => {
          const args = ['dist/cli/main.js', 'run', ...flagsFor(round), '--', 'true'];
          const start = performance.now();
          execFileSync(process.execPath, args, { cwd, stdio: 'ignore', env: { ...process.env, VRAMKIT_HISTORY } });
          times[side].push(performance.now() - start);
        });
      }
      const [withLarge, withSmall] = times.map(median);
      return row({
        work: `${name}, with 100,000 records: ${withLarge.toFixed(1)} ms`,
        beside: `with 10: ${withSmall.toFixed(1)} ms`,
        value: withLarge / withSmall,
        atMost: 1.1,
      });
    });
  });
