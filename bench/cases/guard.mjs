// What an allocation costs when it makes the guard grow the job's lease, beside a neighbour on a simulated card.
import { text } from 'node:stream/consumers';
import { fileURLToPath } from 'node:url';
import { GpuPool } from '../../dist/index.js';
import { median, row } from '../row.mjs';
import { onSimulatedHost } from '../simulated-host.mjs';

const BLOCKS = 300;
const cwd = fileURLToPath(new URL('../..', import.meta.url));
const JOB = `const { allocate } = require('vramkit/testing');
  allocate('1G');
  console.log(JSON.stringify(Array.from({ length: ${BLOCKS} }, () => {
    const start = performance.now();
    allocate('32M');
    return performance.now() - start;
  })));`;

export default () =>
  onSimulatedHost('24G', async () => {
    const pool = await GpuPool.create({ onWarning() {} });
    await pool.acquire({ vram: '8G' });
    async function timesUnder(vram) {
      const job = await pool.spawn({ vram }, process.execPath, ['-e', JOB], { cwd });
      const [times] = await Promise.all([text(job.stdout).then(JSON.parse), job.lease.ended]);
      return times;
    }
    try {
      const [within, growing] = [await timesUnder('16G'), await timesUnder('1G')];
      return [
        row({
          work: `an allocation that grows the lease, in ms; the slowest of ${BLOCKS} took ${Math.max(...growing).toFixed(1)}`,
          beside: `one within the size: ${median(within).toFixed(2)} ms`,
          value: median(growing),
          atMost: 10,
        }),
      ];
    } finally {
      await pool.close();
    }
  });
