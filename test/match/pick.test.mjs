import { describe, expect, test } from 'vitest';
import { effectiveVram, explainSkip, fits, pickNextJob, pickWorker } from '../../lib/match';
import { cpuWorker, GiB, worker } from './fixtures.mjs';

const tagged = (...tags) => ({ requires: { tags } });

test.each([
  [{ vram: '3G', requires: { gpu: true, tags: ['cuda-24gb'] } }, 3],
  [{ vram: 0, requires: { gpu: true, tags: ['cuda-8gb'] } }, 8],
  [tagged('cuda-8gb', 'cuda-24gb', 'cuda-12gb'), 24],
  [tagged('cuda', 'cuda-gb', 'cuda-xgb', 'cuda--8gb', 'cuda-80gbs', 'rocm-16gb', 'cuda-6gb'), 6],
  [{ requires: { gpu: true, tags: ['cuda-0gb', 'fast'] } }, 2],
  [{ requires: { gpu: false } }, 0],
  [{}, 0],
])('%j needs %i GiB of VRAM', (job, gibibytes) => {
  expect(effectiveVram(job)).toBe(gibibytes * GiB);
});

const card24 = (freeVramBytes, fields) => ({ tags: ['cuda-8gb', 'cuda-24gb'], freeVramBytes, ...fields });

test.each([
  ['no need, so VRAM is not checked', {}, { freeVramBytes: 0 }, null],
  ['VRAM up to the margin', { vram: '23G' }, {}, null],
  ['VRAM a byte past it', { vram: 23 * GiB + 1 }, {}, 'vram'],
  ['an unsized GPU job on 3 GiB', { requires: { gpu: true } }, { freeVramBytes: 3 * GiB }, null],
  ['an unsized GPU job on less', { requires: { gpu: true } }, { freeVramBytes: 3 * GiB - 1 }, 'vram'],
  ['foreign VRAM is not counted again', { vram: '7G' }, { freeVramBytes: 8 * GiB, foreignVramBytes: 16 * GiB }, null],
  ['an idle card takes its own tier', tagged('cuda-24gb'), card24(23.5 * GiB), null],
  ['as does one that is 90% free', tagged('cuda-24gb'), card24(Math.ceil(21.6 * GiB)), null],
  ['but not a busier one', tagged('cuda-24gb'), card24(21.5 * GiB), 'vram'],
  ['nor one of unknown size', tagged('cuda-24gb'), card24(24 * GiB, { totalVramBytes: undefined }), 'vram'],
  ['nor one of no size', tagged('cuda-24gb'), card24(0, { totalVramBytes: 0 }), 'vram'],
  ['a lower tier is not capped', tagged('cuda-8gb'), card24(9 * GiB - 1), 'vram'],
  ['nor raised', tagged('cuda-8gb'), card24(9 * GiB), null],
  ['vram is never capped', { vram: '24G', ...tagged('cuda-24gb') }, card24(24 * GiB), 'vram'],
  ['RAM up to the margin', { ram: '31G' }, {}, null],
  ['RAM a byte past it', { ram: 31 * GiB + 1 }, {}, 'ram'],
  ['no ram, so RAM is not checked', {}, { freeRamBytes: 0 }, null],
  ['two more CPUs than are idle', { cpus: 10 }, {}, null],
  ['more than that', { cpus: 10.5 }, {}, 'cpus'],
  ['any host', { host: 'any' }, {}, null],
  ['a host by name', { host: 'desktop' }, {}, null],
  ['a host by alias', { host: 'big' }, { aliases: ['big'] }, null],
  ['another host', { host: 'laptop' }, { aliases: ['big'] }, 'host'],
  ['any arch and os', { requires: { arch: 'any', os: 'any' } }, { arch: undefined, os: undefined }, null],
  ['another arch', { requires: { arch: 'arm64' } }, {}, 'arch'],
  ['an unknown arch', { requires: { arch: 'x64' } }, { arch: undefined }, 'arch'],
  ['x86 is not x64', { requires: { arch: 'x86' } }, {}, 'arch'],
  ['another os', { requires: { os: 'darwin' } }, { os: 'win32' }, 'os'],
  ['a GPU demanded', { requires: { gpu: true } }, cpuWorker(), 'gpu'],
  ['a GPU forbidden', { requires: { gpu: false } }, {}, 'gpu'],
  ['a GPU forbidden and absent', { requires: { gpu: false } }, cpuWorker(), null],
  ['a GPU known from its total', { requires: { gpu: true } }, { gpu: undefined }, null],
  ['no sign of a GPU', { requires: { gpu: true } }, { gpu: undefined, totalVramBytes: undefined }, 'gpu'],
  ['every tag', tagged('a', 'b'), { tags: ['b', 'c', 'a'] }, null],
  ['one tag short', tagged('a', 'b'), { tags: ['a'] }, 'tags'],
  ['a folder within reach', { cwd: '/data/x' }, { mountRoots: ['/home', '/data'] }, null],
  ['a folder out of reach', { cwd: '/data/x' }, { mountRoots: ['/home'] }, 'cwd'],
])('%s', (_, job, fields, reason) => {
  expect(explainSkip(job, worker(fields))).toBe(reason);
  expect(fits(job, worker(fields))).toBe(reason === null);
});

test.each([
  ['arch', ['x64', 'x86_64', 'amd64', 'AMD64']],
  ['arch', ['arm64', 'aarch64']],
  ['arch', ['ia32', 'i686', 'x86']],
  ['os', ['linux', 'Linux', 'GNU/Linux']],
  ['os', ['win32', 'Windows_NT', 'windows', 'MINGW64_NT-10.0']],
  ['os', ['darwin', 'Darwin', 'macOS']],
])('%s: %j are alike', (field, spellings) => {
  for (const asked of spellings) {
    for (const has of spellings) expect(fits({ requires: { [field]: asked } }, worker({ [field]: has }))).toBe(true);
  }
});

test.each([
  [{ vram: '24G' }, { vram: 0 }, null],
  [{ vram: '21G' }, { vram: '4G' }, 'vram'],
  [{ ram: '32G' }, { ram: 0 }, null],
  [{ ram: '30G' }, { ram: '4G' }, 'ram'],
  [{ cpus: 12 }, { cpus: 4 }, null],
  [{ cpus: 9 }, { cpus: 0 }, 'cpus'],
])('%j with the margins %j: %s', (job, margins, reason) => {
  expect(explainSkip(job, worker(), margins)).toBe(reason);
  expect(fits(job, worker(), margins)).toBe(!reason);
  expect(pickNextJob([job], worker(), margins)).toBe(reason ? null : job);
  expect(pickWorker(job, [worker()], margins)).toEqual(reason ? null : worker());
});

test('explainSkip names the first failing check', () => {
  const requires = { arch: 'arm64', os: 'win32', gpu: false, tags: ['a'] };
  const job = { host: 'b', requires, cwd: '/x', vram: '80G', ram: '80G', cpus: 80 };
  for (const check of ['host', 'arch', 'os', 'gpu', 'tags', 'cwd', 'vram', 'ram', 'cpus']) {
    expect(explainSkip(job, worker({ mountRoots: ['/data'] }))).toBe(check);
    delete job[check];
    delete requires[check];
  }
});

describe('pickNextJob', () => {
  test.each([
    [
      'the highest priority',
      [
        { priority: 1, submittedAt: 1 },
        { priority: 2, submittedAt: 2 },
      ],
      1,
    ],
    ['0 by default', [{ priority: -1 }, {}], 1],
    ['then the earliest', [{ submittedAt: 2 }, { submittedAt: new Date(1) }, { submittedAt: 3 }], 1],
    ['a job with no time last', [{}, { submittedAt: 5 }], 1],
    ['then the first listed', [{}, {}], 0],
    ['only what fits', [{ priority: 9, vram: '80G' }, {}], 1],
    ['null when nothing fits', [{ vram: '80G' }], null],
    ['null from no jobs', [], null],
  ])('takes %s', (_, jobs, index) => {
    expect(pickNextJob(Object.freeze(jobs), worker())).toBe(jobs[index] ?? null);
    expect(pickNextJob(new Set(jobs).values(), worker())).toBe(jobs[index] ?? null);
  });
});

describe('pickWorker', () => {
  const free = (gibibytes, fields) => worker({ freeVramBytes: gibibytes * GiB, ...fields });
  test.each([
    ['the tightest fit', { vram: '8G' }, [free(24), free(8.5), free(10), free(12)], 2],
    ['then the least RAM', { vram: '8G' }, [free(10), free(10, { freeRamBytes: GiB })], 1],
    ['then the fewest CPUs', { vram: '8G' }, [free(10), free(10, { idleCpus: 1 })], 1],
    ['then the first listed', { vram: '8G' }, [free(10), free(10)], 0],
    ['a worker with no card for a job that needs none', {}, [free(24), cpuWorker()], 1],
    ['no offline worker', { vram: '8G' }, [free(10, { online: false }), free(24, { online: true })], 1],
    ['null when none fits', { vram: '8G' }, [free(4)], null],
    ['null from no workers', {}, [], null],
  ])('takes %s', (_, job, workers, index) => {
    expect(pickWorker(job, Object.freeze(workers))).toBe(workers[index] ?? null);
  });
});
