import type { Command } from 'commander';
import { limitObstacle } from '../../limit/index';
import { showInterruptToShell } from '../../process/index';
import { simulateGpus } from '../../testing/index';
import { formatBytes, formatDuration, GiB } from '../../text/quantities';
import { GREEDY, greedyBesideHonest, HONEST_BYTES } from '../demo/greedy';
import { freestCard, type Placer, race, underLeases } from '../demo/race';
import { isLive, painter, print } from '../terminal';

const SIZES_GIB = [12, 4, 16, 8, 6, 20, 2, 10, 14, 4, 8, 18, 6, 12, 2, 10];
const WORKLOAD = { sizesBytes: SIZES_GIB.map((size) => size * GiB), startMs: 1000, workMs: 500 };
const GAP_MS = 20;

export function define(command: Command): void {
  command.description('run the same jobs with and without vramkit, on simulated cards').action(demo);
}

async function show(name: string, place: Placer): Promise<void> {
  const paint = painter(process.stdout);
  const live = isLive(process.stdout);
  let row = `  ${name.padEnd(22)}`;
  const { lost, elapsedMs } = await race(WORKLOAD, GAP_MS, place, (died) => {
    row += died ? paint('red', '✗') : paint('green', '✓');
    if (live) process.stdout.write(`\r${row}`);
  });
  const count = paint(lost > 0 ? 'red' : 'green', `${String(lost).padStart(2)} of ${SIZES_GIB.length} lost`);
  print(`${live ? '\r' : ''}${row}  ${count}, in ${formatDuration(elapsedMs)}`);
}

async function showGreedy(): Promise<void> {
  const paint = painter(process.stdout);
  const [reserves, takes, honest] = [GREEDY.reservesBytes, GREEDY.takesBytes, HONEST_BYTES].map(formatBytes);
  print(`\nA greedy job reserves ${reserves} and takes ${takes}, beside an honest job of ${honest}.\n`);
  for (const guarded of [false, true]) {
    const got = await greedyBesideHonest(guarded);
    const neighbour = got.honest ? paint('green', '✓ its neighbour lives') : paint('red', '✗ its neighbour dies');
    print(
      `  ${(guarded ? 'vramkit' : 'with --no-limit').padEnd(22)}${(got.greedy ? 'it gets it all' : 'it is refused').padEnd(18)}${neighbour}`,
    );
  }
}

async function demo(): Promise<void> {
  const gpus = simulateGpus('2x24G');
  process.once('exit', gpus.close).once('SIGINT', () => {
    showInterruptToShell();
    process.exit(130);
  });
  for (const name of ['CUDA_VISIBLE_DEVICES', 'VRAMKIT_SOURCE', 'VRAMKIT_LIMIT']) delete process.env[name];
  Object.assign(process.env, gpus.env, { VRAMKIT_HISTORY: 'off' });

  print(`Two simulated 24 GiB cards, and ${SIZES_GIB.length} jobs of 2 to 20 GiB, each a real process.`);
  print('Like a model server, each takes a second to start before it allocates.');
  print('✓ finished   ✗ died out of memory\n');
  await show('pick the freest card', freestCard);
  await show('vramkit', await underLeases());
  print('\nA card looks free until its job allocates. A lease holds that memory back:\n');
  print('  vramkit run --vram 8G -- python train.py');
  if (!limitObstacle({ simulated: true, driverVersion: null }, [])) await showGreedy();
}
