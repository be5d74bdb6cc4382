// Whole processes, started in turns so that a change in the machine's load falls on all alike.
import { execFileSync } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { median, row } from '../row.mjs';
import { onSimulatedHost } from '../simulated-host.mjs';

const ROUNDS = 60;
const cwd = fileURLToPath(new URL('../..', import.meta.url));
const COMMANDS = [
  ['-e', '0'],
  ['-e', "require('vramkit')"],
  ['dist/cli/main.js', 'run', '--vram', '1G', '--', 'true'],
];

export default () =>
  onSimulatedHost('2x24G', () => {
    const times = COMMANDS.map(() => []);
    for (let round = 0; round < ROUNDS; round++) {
      COMMANDS.forEach((args, index) => {
        const start = performance.now();
        execFileSync(process.execPath, args, { cwd, stdio: 'ignore' });
        times[index].push(performance.now() - start);
      });
    }
    const [bare, required, run] = times.map(median);
    const beside = `\`node -e 0\`: ${bare.toFixed(1)} ms`;
    return [
      row({ work: `\`require('vramkit')\`: ${required.toFixed(1)} ms`, beside, value: required / bare, atMost: 1.25 }),
      row({ work: `\`vramkit run --vram 1G -- true\`: ${run.toFixed(1)} ms`, beside, value: run / bare, atMost: 3.2 }),
    ];
  });
