// Prints what a snapshot costs on this driver. Times are for reading, so none is held to a goal.
import { spawnSync } from 'node:child_process';
import { expect, test } from 'vitest';
import { median } from '../../bench/row.mjs';
import { snapshotSync } from '../../dist/index.js';
import { native } from '../../dist/native.js';

const RUNS = 300;

// The four calls that the addon makes for each card. Given the simulator and a machine, it reads those.
const PYTHON = `import ctypes, statistics, sys, time, pynvml
if sys.argv[1:]:
    pynvml.nvmlLib = ctypes.CDLL(sys.argv[1])
    pynvml.nvmlLib.vramkitSelectMachine(sys.argv[2].encode())
    pynvml.nvmlLib.nvmlInit_v2()
else: pynvml.nvmlInit()
cards = [pynvml.nvmlDeviceGetHandleByIndex(index) for index in range(pynvml.nvmlDeviceGetCount())]
def timed():
    start = time.perf_counter()
    for card in cards:
        for kind in 'Compute', 'Graphics', 'MPSCompute': getattr(pynvml, f'nvmlDeviceGet{kind}RunningProcesses_v2')(card)
        pynvml.nvmlDeviceGetMemoryInfo(card, pynvml.nvmlMemory_v2)
    return (time.perf_counter() - start) * 1000
print(statistics.median(timed() for _ in range(${RUNS})))`;

function oursMs(options) {
  const timed = () => {
    const start = performance.now();
    snapshotSync(options);
    return performance.now() - start;
  };
  return median(Array.from({ length: RUNS }, timed));
}

export function checkSnapshotCost() {
  test('a direct snapshot gives the same cards, at this cost', async (context) => {
    const cardsOf = ({ source, devices }) => [source, devices.map(({ uuid, memory }) => [uuid, memory?.totalBytes])];
    expect(cardsOf(snapshotSync({ timeoutMs: Infinity }))).toEqual(cardsOf(snapshotSync()));

    const machine = process.env.VRAMKIT_SIMULATE_FILE;
    const args = ['-c', PYTHON, ...(machine ? [native().simulator, machine] : [])];
    const python = spawnSync(process.env.NVML_PYTHON ?? 'python3', args, { encoding: 'utf8' });
    const micros = (ms) => `${(ms * 1000).toFixed(0)} µs`;
    const theirs = python.status === 0 ? micros(python.stdout) : 'did not run (NVML_PYTHON names a Python that has it)';
    const ours = `snapshotSync(): ${micros(oursMs())}; with timeoutMs: Infinity: ${micros(oursMs({ timeoutMs: Infinity }))}`;
    await context.annotate(`${ours}; nvidia-ml-py: ${theirs}. Medians of ${RUNS}.`);
  });
}
