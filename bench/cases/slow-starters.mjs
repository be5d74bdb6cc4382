// Twenty real processes that take a second to allocate and a second to work, on two 24 GiB cards.
import { freestCard, race, underLeases } from '../../dist/cli/demo/race.js';
import { GpuPool } from '../../dist/index.js';
import { row } from '../row.mjs';
import { onSimulatedHost } from '../simulated-host.mjs';

const GiB = 1024 ** 3;
/** 2, 4 … 20 GiB, twice each, in a scattered order. */
const SIZES_GIB = Array.from({ length: 20 }, (_, index) => 2 + 2 * ((index * 7) % 10));
const WORKLOAD = { sizesBytes: SIZES_GIB.map((size) => size * GiB), startMs: 1000, workMs: 1000 };

async function oneJobACard() {
  const pool = await GpuPool.create({ scope: 'host' });
  return (_bytes, args) => pool.spawn({}, process.execPath, args, { stdio: 'ignore' });
}

export default () =>
  onSimulatedHost('2x24G', async () => {
    // Both cards full at every instant, with each job's memory kept from its start to its end.
    const leastMs = (SIZES_GIB.reduce((a, b) => a + b) / 48) * (WORKLOAD.startMs + WORKLOAD.workMs);
    const beside = `the least that the memory allows: ${(leastMs / 1000).toFixed(1)} s`;
    const measure = async (name, placer, atMost) => {
      const { lost, elapsedMs } = await race(WORKLOAD, 0, placer);
      const work = `20 slow starters, ${name}: ${(elapsedMs / 1000).toFixed(1)} s, ${lost} lost`;
      const result = row({ work, beside, value: elapsedMs / leastMs, atMost });
      return { ...result, met: result.met && lost === 0 };
    };
    return [
      await measure('under leases', await underLeases(), 1.35),
      await measure('on the freest card', freestCard),
      await measure('one job a card', await oneJobACard()),
    ];
  });
