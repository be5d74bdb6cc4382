import { pickNextJob } from '../../dist/match/index.js';
import { medianMs, row } from '../row.mjs';

const GiB = 1024 ** 3;
const worker = {
  host: 'desktop',
  freeVramBytes: 20 * GiB,
  totalVramBytes: 24 * GiB,
  freeRamBytes: 32 * GiB,
  idleCpus: 8,
  gpu: true,
  tags: ['cuda-8gb', 'cuda-24gb'],
};
const NEEDS = [{ vram: '8G' }, { vram: '40G' }, { requires: { tags: ['cuda-8gb'] } }, { host: 'laptop' }, { cpus: 4 }];

/** Newest first, so that the best job so far keeps changing. */
function pickMs(count) {
  const jobs = Array.from({ length: count }, (_, id) => ({
    id,
    data: { file: `${id}.wav` },
    priority: id % 7,
    submittedAt: count - id,
    ...NEEDS[id % NEEDS.length],
  }));
  return medianMs(9, () => {
    if (!pickNextJob(jobs, worker)) throw new Error('no job was picked');
  });
}

export default async function measure() {
  // The long queue goes first, so that the short one is not timed on code that is still being optimised.
  const longMs = await pickMs(200_000);
  const shortMs = await pickMs(20_000);
  return [
    row({
      work: `pickNextJob among 200,000 jobs: ${longMs.toFixed(0)} ms`,
      beside: `among 20,000: ${shortMs.toFixed(1)} ms`,
      value: longMs / shortMs,
      atMost: 15,
    }),
  ];
}
