// A small scheduler for two pretend workers: it refuses, starts or queues each job. See docs/scheduling.md.
import { deriveConcurrency, LatencyWindow, WorkerCapacity } from 'vramkit';
import { checkCwd, contentionWarning, pickNextJob, pickWorker, preflight } from 'vramkit/match';

const GiB = 1024 ** 3;

// What each worker reports when it joins.
const workers = [
  {
    host: 'desk',
    freeVramBytes: 7 * GiB,
    totalVramBytes: 8 * GiB,
    freeRamBytes: 12 * GiB,
    totalRamBytes: 16 * GiB,
    idleCpus: 4,
    totalCpus: 8,
  },
  {
    host: 'rack',
    freeVramBytes: 30 * GiB,
    totalVramBytes: 48 * GiB,
    freeRamBytes: 64 * GiB,
    totalRamBytes: 128 * GiB,
    idleCpus: 16,
    totalCpus: 32,
  },
].map((state) => {
  const slots = deriveConcurrency({ backend: 'cuda', freeBytes: state.freeVramBytes });
  const capacity = new WorkerCapacity({ workerId: state.host, maxConcurrentTasks: slots });
  capacity.setSlot({ engine: 'whisper', modelId: '', concurrency: slots });
  return { ...state, capacity, latency: new LatencyWindow() };
});
const queue = new Set();
const hasSlot = (worker, job) => worker.capacity.canAccept('whisper', job.model);

// A job arrives: refuse it, start it on the tightest fit, or queue it.
function submit(job) {
  const refusal = preflight(job, workers) ?? checkCwd(job, workers);
  if (refusal) return console.log(`${job.id}: ${refusal.message}`);
  const worker = pickWorker(
    job,
    workers.filter((worker) => hasSlot(worker, job)),
  );
  if (worker) return void run(job, worker);
  console.log(`${job.id}: ${contentionWarning(job, workers)?.message ?? 'queued'}`);
  queue.add({ ...job, submittedAt: Date.now() });
}

// A worker has room again: give it queued jobs until none fits.
function refill(worker) {
  const job = pickNextJob(
    [...queue].filter((job) => hasSlot(worker, job)),
    worker,
  );
  if (!job) return;
  queue.delete(job);
  run(job, worker);
  refill(worker);
}

async function run(job, worker) {
  worker.capacity.reserve('whisper', job.model);
  worker.freeVramBytes -= job.vram; // the next pick must not count on this memory
  console.log(`${job.id}: starts on ${worker.host}`);
  const startedAt = performance.now();
  try {
    await new Promise((resolve) => setTimeout(resolve, 20)); // your call to the worker
    worker.latency.record(performance.now() - startedAt);
  } catch (error) {
    console.log(`${job.id}: ${error.message}`);
  }
  worker.capacity.release('whisper', job.model); // after a time-out: { zombie: true }, and the memory stays taken
  worker.freeVramBytes += job.vram;
  refill(worker);
}

submit({ id: 'memo', model: 'small', vram: 2 * GiB });
submit({ id: 'podcast', model: 'large', vram: 20 * GiB });
submit({ id: 'archive', model: 'large', vram: 20 * GiB, host: 'rack' });
submit({ id: 'urgent', model: 'large', vram: 20 * GiB, host: 'rack', priority: 1 });
submit({ id: 'giant', model: 'large', vram: 90 * GiB });
submit({ id: 'typo', model: 'small', vram: 2 * GiB, host: 'rakc' });
