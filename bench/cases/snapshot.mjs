// What a snapshot costs beside its peers, all on the same simulated machine.
// NVML_PYTHON names a Python that has nvidia-ml-py (conda-forge); the default is python3.
import { deepStrictEqual } from 'node:assert';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { delimiter, join } from 'node:path';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';
import { createProbe, snapshot, snapshotSync } from '../../dist/index.js';
import { native } from '../../dist/native.js';
import { simulateGpus } from '../../dist/testing/index.js';
import { simulatedSmi } from '../../test/probe/support/simulated-smi.mjs';
import { median, medianMs, row } from '../row.mjs';

const CARDS = 8;
const PROCESSES = 32;
const ROUNDS = 21;
const RUNS = 1000;

// The calls that the addon makes for each card, with handles and names kept as the addon keeps them.
// It prints one reading, and then the median time of as many readings as each line that it is sent says.
const PYTHON = `
import ctypes, json, statistics, sys, time, pynvml
pynvml.nvmlLib = ctypes.CDLL(sys.argv[1])
pynvml.nvmlLib.vramkitSelectMachine(sys.argv[2].encode())
pynvml.nvmlLib.nvmlInit_v2()
cards = [pynvml.nvmlDeviceGetHandleByIndex(index) for index in range(pynvml.nvmlDeviceGetCount())]
names = {}

def name_of(pid):
    if pid not in names: names[pid] = pynvml.nvmlSystemGetProcessName(pid)
    return names[pid]

def read(card):
    listed = (pynvml.nvmlDeviceGetComputeRunningProcesses_v2(card) + pynvml.nvmlDeviceGetGraphicsRunningProcesses_v2(card)
              + pynvml.nvmlDeviceGetMPSComputeRunningProcesses_v2(card))
    memory = pynvml.nvmlDeviceGetMemoryInfo(card, pynvml.nvmlMemory_v2)
    return memory.free, [(process.pid, name_of(process.pid), process.usedGpuMemory) for process in listed]

def timed():
    start = time.perf_counter()
    [read(card) for card in cards]
    return (time.perf_counter() - start) * 1000

print(json.dumps([read(card) for card in cards]), flush=True)
for line in sys.stdin: print(statistics.median(timed() for _ in range(int(line))), flush=True)
`;

const micros = (ms) => `${(ms * 1000).toFixed(0)} µs`;
const essence = ({ devices }) =>
  devices.map(({ memory, processes }) => [memory.freeBytes, processes.map((p) => [p.pid, p.name, p.usedBytes])]);

/** Takes turns, so that a busy moment falls on every side alike. Each side returns its median for one round. */
async function inTurns(...sides) {
  const times = sides.map(() => []);
  for (let round = 0; round < ROUNDS; round++) {
    for (const [index, side] of sides.entries()) times[index].push(await side());
  }
  return times.map(median);
}

function syncMs(runs, options) {
  return median(
    Array.from({ length: runs }, () => {
      const start = performance.now();
      snapshotSync(options);
      return performance.now() - start;
    }),
  );
}

/** The median time of a snapshot with each of these options, and then nvidia-ml-py's. */
async function besidePython(gpus, children, runs, eachOptions) {
  const args = ['-c', PYTHON, native().simulator, gpus.env.VRAMKIT_SIMULATE_FILE];
  const python = spawn(process.env.NVML_PYTHON ?? 'python3', args, { stdio: ['pipe', 'pipe', 'inherit'] });
  children.push(python);
  await once(python, 'spawn');
  const lines = createInterface(python.stdout)[Symbol.asyncIterator]();
  const answer = async () => {
    const { done, value } = await lines.next();
    if (done) throw new Error('set NVML_PYTHON to a Python that has nvidia-ml-py');
    return JSON.parse(value);
  };
  deepStrictEqual(await answer(), essence(snapshotSync()));
  return inTurns(...eachOptions.map((options) => () => syncMs(runs, options)), () => {
    python.stdin.write(`${runs}\n`);
    return answer();
  });
}

// The stand-in is a small native program, so these rows count little but the starting of processes.
async function besidePrograms(folder) {
  const cards = snapshotSync().devices;
  const listing = cards.map(
    ({ pciBusId }) => `echo '${pciBusId.slice(9)} 3D controller: NVIDIA Corporation Simulated'`,
  );
  writeFileSync(join(folder, 'lspci'), `#!/bin/sh\n${listing.join('\n')}\n`, { mode: 0o755 });
  const smiPath = join(folder, 'nvidia-smi');
  symlinkSync(simulatedSmi(), smiPath);
  const smi = createProbe({ source: 'nvidia-smi', smiPath });
  const { gpu } = await import('systeminformation');
  deepStrictEqual(essence(await smi.snapshot()), essence(await snapshot()));
  deepStrictEqual(
    (await gpu()).map(({ memoryFree }) => memoryFree * 2 ** 20),
    cards.map(({ memory }) => memory.freeBytes),
  );

  const [ours, ...theirs] = await inTurns(
    () => medianMs(RUNS, () => snapshot()),
    () => medianMs(5, () => smi.snapshot()),
    () => medianMs(5, () => gpu()),
  );
  return ['our nvidia-smi source', "systeminformation's gpu()"].map((peer, index) =>
    row({
      work: `snapshot(): ${micros(ours)}`,
      beside: `${peer}, over a stand-in nvidia-smi: ${theirs[index].toFixed(1)} ms`,
      value: ours / theirs[index],
      atMost: 0.02,
    }),
  );
}

// On a machine of its own, so that starting NVML and naming the cards are counted too.
function callsPerCard() {
  const gpus = simulateGpus(`${CARDS}x24G`);
  for (let count = 0; count < 100; count++) gpus.probe.snapshotSync({ processes: false });
  const { calls } = gpus.counters();
  gpus.close();
  const work = `driver calls in the first 100 snapshots with \`processes: false\`: ${calls}`;
  return row({ work, beside: `one for each card: ${100 * CARDS}`, value: calls / 100 / CARDS, atMost: 1.2 });
}

/** Runs `work` with simulated cards in the environment, and processes that hold memory on them in turn. */
async function withMachine(cards, processes, faults, work) {
  const gpus = simulateGpus(`${cards}x24G`, faults);
  const folder = mkdtempSync(join(tmpdir(), 'vramkit-bench-'));
  const before = { ...process.env };
  const children = [];
  Object.assign(process.env, gpus.env, { PATH: folder + delimiter + before.PATH });
  try {
    const cwd = fileURLToPath(new URL('../..', import.meta.url));
    while (children.length < processes) {
      const hold = `require('vramkit/testing').allocate('1G', { device: ${children.length % cards} })`;
      children.push(spawn(process.execPath, ['-e', `${hold}; console.log(); process.stdin.resume()`], { cwd }));
      await once(children.at(-1).stdout, 'readable');
    }
    deepStrictEqual(snapshotSync().devices.flatMap((card) => card.processes).length, processes);
    return await work(gpus, children, folder);
  } finally {
    for (const child of children) child.kill();
    for (const name of Object.keys(gpus.env)) delete process.env[name];
    Object.assign(process.env, before);
    gpus.close();
    rmSync(folder, { recursive: true });
  }
}

export default async function measure() {
  const rows = await withMachine(CARDS, PROCESSES, {}, async (gpus, children, folder) => {
    const [ours, theirs] = await besidePython(gpus, children, RUNS, [undefined]);
    const work = `snapshotSync(), ${CARDS} cards, ${PROCESSES} processes, calls that cost nothing: ${micros(ours)}`;
    const first = row({
      work,
      beside: `nvidia-ml-py, the same calls: ${micros(theirs)}`,
      value: ours / theirs,
      atMost: 0.33,
    });
    return [first, ...(await besidePrograms(folder)), callsPerCard()];
  });
  for (const [cards, processes] of [
    [1, 0],
    [1, 3],
    [CARDS, PROCESSES],
  ]) {
    const [usual, direct, theirs] = await withMachine(cards, processes, { realCallTimes: true }, (gpus, children) =>
      besidePython(gpus, children, RUNS / 10, [undefined, { timeoutMs: Infinity }]),
    );
    const setting = `${cards} card${cards > 1 ? 's' : ''}, ${processes} processes, an H200's call times`;
    const beside = `nvidia-ml-py: ${micros(theirs)}`;
    rows.push(
      row({ work: `snapshotSync(), ${setting}: ${micros(usual)}`, beside, value: usual / theirs }),
      row({ work: `the same with \`timeoutMs: Infinity\`: ${micros(direct)}`, beside, value: direct / theirs }),
    );
  }
  return rows;
}
