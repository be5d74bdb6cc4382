import fc from 'fast-check';
import { expect, test } from 'vitest';
import { explainSkip, fits, pickNextJob, pickWorker, preflight } from '../../lib/match';
import { GiB } from './fixtures.mjs';

const RUNS = { seed: 4, numRuns: 2000 };

// Fields are left out often, or nearly every job would stop at the first checks.
const seldom = (arbitrary) => fc.oneof({ weight: 3, arbitrary: fc.constant(undefined) }, arbitrary);
const size = fc.nat(30).map((count) => count * GiB);
const tags = fc.subarray(['cuda-8gb', 'cuda-24gb', 'ffmpeg']);
const arch = fc.constantFrom('x64', 'amd64', 'aarch64');
const os = fc.constantFrom('linux', 'Linux', 'win32');

const job = fc.record({
  priority: fc.nat(2),
  submittedAt: fc.nat(5),
  host: seldom(fc.constantFrom('any', 'a', 'b', 'shared', 'z')),
  vram: fc.option(size),
  ram: seldom(size),
  cpus: seldom(fc.nat(12)),
  cwd: seldom(fc.constantFrom('/data/x', '/home')),
  requires: fc.record({ gpu: seldom(fc.boolean()), arch: seldom(arch), os: seldom(os), tags: seldom(tags) }),
});

const worker = fc
  .record({
    host: fc.constantFrom('a', 'b'),
    aliases: fc.subarray(['shared']),
    freeVramBytes: size,
    totalVramBytes: fc.option(size),
    freeRamBytes: size,
    totalRamBytes: fc.option(size),
    idleCpus: fc.nat(8),
    totalCpus: fc.option(fc.nat(8)),
    arch,
    os,
    gpu: fc.option(fc.boolean()),
    tags,
    mountRoots: fc.subarray(['/data', '/srv']),
  })
  .map((state) => ({
    ...state,
    freeVramBytes: Math.min(state.freeVramBytes, mostVram(state)),
    freeRamBytes: Math.min(state.freeRamBytes, mostRam(state)),
    idleCpus: Math.min(state.idleCpus, mostCpus(state)),
  }));

const margins = seldom(fc.record({ vram: fc.constantFrom(0, '4G'), ram: size, cpus: fc.nat(4) }));

function mostVram({ gpu, totalVramBytes }) {
  return totalVramBytes ?? (gpu === false ? 0 : 2 ** 50);
}

const mostRam = ({ totalRamBytes }) => totalRamBytes ?? 2 ** 50;
const mostCpus = ({ totalCpus }) => totalCpus ?? 1000;
const idle = (state) => ({
  ...state,
  freeVramBytes: mostVram(state),
  freeRamBytes: mostRam(state),
  idleCpus: mostCpus(state),
});

test('explainSkip and fits agree', () => {
  const seen = new Set();
  const property = fc.property(job, worker, margins, (...args) => {
    const reason = explainSkip(...args);
    seen.add(reason);
    expect(fits(...args)).toBe(reason === null);
  });
  fc.assert(property, RUNS);
  expect(seen).toEqual(new Set([null, 'host', 'arch', 'os', 'gpu', 'tags', 'cwd', 'vram', 'ram', 'cpus']));
});

test('preflight refuses a job exactly when it fits no worker, however idle', () => {
  const seen = new Set();
  const property = fc.property(
    job,
    fc.array(worker, { minLength: 1, maxLength: 3 }),
    margins,
    (job, fleet, margins) => {
      const refusal = preflight(job, fleet, margins);
      seen.add(refusal?.code);
      expect([...fleet, ...fleet.map(idle)].some((state) => fits(job, state, margins))).toBe(refusal === null);
    },
  );
  fc.assert(property, RUNS);
  expect(seen).toEqual(new Set([undefined, 'host', 'arch', 'os', 'gpu', 'tags', 'cwd', 'vram', 'ram', 'cpus']));
});

test('the picks are what filtering and sorting would give', () => {
  const property = fc.property(fc.array(job, { minLength: 1 }), fc.array(worker, { minLength: 1 }), (jobs, fleet) => {
    const [next = null] = jobs
      .filter((job) => fits(job, fleet[0]))
      .sort((a, b) => b.priority - a.priority || a.submittedAt - b.submittedAt);
    expect(pickNextJob(jobs, fleet[0])).toBe(next);
    const room = fleet.filter((state) => fits(jobs[0], state)).map((state) => state.freeVramBytes);
    expect(pickWorker(jobs[0], fleet)?.freeVramBytes ?? Infinity).toBe(Math.min(...room));
  });
  fc.assert(property, { ...RUNS, numRuns: 300 });
});
