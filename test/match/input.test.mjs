import { expect, test } from 'vitest';
import * as match from '../../lib/match';
import { GiB, invalidOption, worker } from './fixtures.mjs';

const { fits, pickNextJob, pickWorker } = match;

/** Every function that takes a job, a worker and margins. */
const CALLS = [
  ...[fits, match.explainSkip],
  (job, one, margins) => pickNextJob([job], one, margins),
  ...[pickWorker, match.preflight, match.checkCwd, match.contentionWarning].map(
    (ask) => (job, one, margins) => ask(job, [one], margins),
  ),
];

function expectRefused(words, job, one, margins) {
  for (const call of CALLS) expect(() => call(job, one, margins)).toThrow(invalidOption(words));
}

test.each([
  [{ vram: Number.NaN }, '.vram: expected a size'],
  [{ vram: -GiB }, '.vram:'],
  [{ vram: 8 }, '.vram:'],
  [{ ram: '8' }, '.ram:'],
  [{ cpus: -1 }, '.cpus:'],
  [{ priority: Number.NaN }, '.priority:'],
  [{ submittedAt: new Date('never') }, '.submittedAt:'],
  [{ host: '' }, '.host:'],
  [{ cwd: 7 }, '.cwd:'],
  [{ requires: { gpu: 'yes' } }, '.requires.gpu:'],
  [{ requires: { tags: 'cuda-8gb' } }, '.requires.tags:'],
  [{ requires: { gpus: true } }, 'unknown option "gpus". Did you mean "gpu"?'],
  [{ host: 'elsewhere', vram: Number.NaN }, '.vram:'],
  [undefined, 'expected an object'],
  [[], 'expected an object'],
  [Promise.resolve({}), 'received a promise'],
])('the job %o is refused', (job, words) => {
  expectRefused(words, job, worker());
  expect(() => match.effectiveVram(job)).toThrow(invalidOption(words));
});

test.each([
  ...[
    'varm',
    'vrma',
    'vrm',
    'vramm',
    'VRAM',
    'v_ram',
    'vramGb',
    'vram_bytes',
    'minVram',
    'requiredVram',
    'gpuMemory',
  ].map((name) => [name, 'vram']),
  ...['rma', 'ramMB', 'memory'].map((name) => [name, 'ram']),
  ...['cpu', 'cpsu', 'cpuCount', 'numCpus', 'cores'].map((name) => [name, 'cpus']),
  ...['require', 'required', 'reqiures', 'requirements', 'needs'].map((name) => [name, 'requires']),
  ...['gpu', 'gpus', 'needsGpu'].map((name) => [name, 'requires.gpu']),
  ['tags', 'requires.tags'],
  ['os', 'requires.os'],
  ['hots', 'host'],
  ['hostName', 'host'],
  ['cdw', 'cwd'],
  ['priorty', 'priority'],
  ['submitted_at', 'submittedAt'],
])("a job's %s is taken for %s", (name, meant) => {
  expectRefused(`unknown field "${name}". Did you mean "${meant}"?`, { [name]: '80G' }, worker());
});

test.each([
  [{ freeVramBytes: Number.NaN }, '.freeVramBytes:'],
  [{ freeVramBytes: null }, '.freeVramBytes:'],
  [{ freeRamBytes: undefined }, '.freeRamBytes:'],
  [{ idleCpus: -1 }, '.idleCpus:'],
  [{ totalRamBytes: '64G' }, '.totalRamBytes:'],
  [{ totalCpus: -1 }, '.totalCpus:'],
  [{ totalVramBytes: Infinity }, '.totalVramBytes:'],
  [{ foreignVramBytes: -1 }, '.foreignVramBytes:'],
  [{ aliases: 'big' }, '.aliases:'],
  [{ mountRoots: [''] }, '.mountRoots[0]:'],
  [{ online: 'no' }, '.online:'],
  [{ mountRoot: ['/data'] }, 'Did you mean "mountRoots"?'],
  [{ totalVram: GiB }, 'Did you mean "totalVramBytes"?'],
  [{ freeVramGb: 8 }, 'Did you mean "freeVramBytes"?'],
  [{ alias: 'big' }, 'Did you mean "aliases"?'],
  [{ offline: true }, 'Did you mean "online"?'],
])('the worker %o is refused', (fields, words) => expectRefused(words, {}, worker(fields)));

test.each([
  [{ vram: Number.NaN }, 'margins.vram:'],
  [{ ram: 1 }, 'margins.ram:'],
  [{ cpus: -1 }, 'margins.cpus:'],
  [{ cpu: 1 }, 'Did you mean "cpus"?'],
])('the margins %o are refused', (margins, words) => expectRefused(words, {}, worker(), margins));

test('a bad entry is named by its place, even behind the one that would be picked', () => {
  expect(() => pickNextJob([{ priority: 9 }, { cpus: -1 }], worker())).toThrow(invalidOption('jobs[1].cpus'));
  expect(() => pickWorker({}, [worker(), {}])).toThrow(invalidOption('workers[1].host'));
});

test.each([undefined, null, 'ab', worker(), new Map()])('%o is not a list', (list) => {
  expect(() => pickNextJob(list, worker())).toThrow(invalidOption('jobs: expected an array'));
  expect(() => match.preflight({}, list)).toThrow(invalidOption('workers: expected an array'));
});

test("the caller's own fields pass", () => {
  const own = (names) => Object.fromEntries(names.split(' ').map((name) => [name, { varm: 1 }]));
  const job = own(
    'id uid name data payload cmd command args env params task model prompt frames cost post port rawBytes ' +
      'status state attempts retries owner team user project rank submittedBy createdAt timeoutMs requestId run',
  );
  const one = worker(
    own('id name pid url port status ok ts lastSeenAt totalRamGb totalCpu totalGpus cpuCount gpuName jobs tasks load'),
  );
  expect(pickNextJob([job], one)).toBe(job);
  expect(pickWorker(job, [one])).toBe(one);
});

test('null counts as left out, as in a row from a database', () => {
  const job = { host: null, vram: null, cwd: null, priority: null, requires: { gpu: null, tags: null } };
  expect(fits(job, worker({ tags: null, totalVramBytes: null }))).toBe(true);
});

test("a class's getters are read", () => {
  class Render {
    get vram() {
      return '80G';
    }
  }
  expect(match.explainSkip(new Render(), worker())).toBe('vram');
});
