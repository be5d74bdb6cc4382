// Twenty real processes that take a second to allocate and a second to work, on two 24 GiB cards.
import fc from 'fast-check';
import { freestCard, race, underLeases } from '../../dist/cli/demo/race.js';
import { GpuPool } from '../../dist/index.js';
import { row } from '../row.mjs';
import { onSimulatedHost } from '../simulated-host.mjs';

const GiB = 1024 ** 3;
const CARD_GIB = 24;
const TIMING = { startMs: 1000, workMs: 1000 };
/** Five draws of twenty sizes from 2 to 20 GiB. */
const DRAWS = fc.sample(fc.noBias(fc.array(fc.integer({ min: 2, max: 20 }), { minLength: 20, maxLength: 20 })), {
  seed: 1,
  numRuns: 5,
});

/** Whether the sizes, largest first, can be packed into cards that have this much room. Tries every way. */
function packs([size, ...rest], rooms) {
  if (size === undefined) return true;
  return rooms.some(
    (room, index) => room >= size && rooms.indexOf(room) === index && packs(rest, rooms.with(index, room - size)),
  );
}

/** Jobs of one length are best run in rounds, so the best schedule there is has the fewest rounds that hold them all. */
function leastMs(sizes) {
  const largestFirst = sizes.toSorted((a, b) => b - a);
  let rounds = Math.ceil(sizes.reduce((a, b) => a + b) / (2 * CARD_GIB));
  while (!packs(largestFirst, Array(2 * rounds).fill(CARD_GIB))) rounds++;
  return rounds * (TIMING.startMs + TIMING.workMs);
}

async function oneJobACard() {
  const pool = await GpuPool.create({ scope: 'host' });
  return (_bytes, args) => pool.spawn({}, process.execPath, args, { stdio: 'ignore' });
}

async function measure(name, placer, atMost) {
  const total = { lost: 0, elapsedMs: 0, leastMs: 0, worst: 0 };
  for (const sizes of DRAWS) {
    const { lost, elapsedMs } = await race({ ...TIMING, sizesBytes: sizes.map((size) => size * GiB) }, 0, placer);
    total.lost += lost;
    total.elapsedMs += elapsedMs;
    total.leastMs += leastMs(sizes);
    total.worst = Math.max(total.worst, elapsedMs / leastMs(sizes));
  }
  const mean = (ms) => `${(ms / DRAWS.length / 1000).toFixed(1)} s`;
  const result = row({
    work: `20 slow starters, ${name}: ${mean(total.elapsedMs)}, ${total.lost} of ${DRAWS.flat().length} lost (worst ratio ${total.worst.toFixed(2)})`,
    beside: `the best schedule there is: ${mean(total.leastMs)}`,
    value: total.elapsedMs / total.leastMs,
    atMost,
  });
  return { ...result, met: result.met && total.lost === 0 };
}

export default () =>
  onSimulatedHost(`2x${CARD_GIB}G`, async () => [
    await measure('under leases', await underLeases(), 1.35),
    await measure('on the freest card', freestCard),
    await measure('one job a card', await oneJobACard()),
  ]);
