// The addon, loaded on first use. native/nvml_probe.cc is the other side of these types.
import { existsSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { messageOf } from './errors';

/** A thread that talks to one NVML library. */
type DriverHandle = number & { readonly brand: unique symbol };

type RawWanted = [processes: boolean, telemetry: boolean, waitForCounters: boolean];

/** As native/reading.h describes it. */
export type RawReading = [numbers: Float64Array, texts: string];

/** lib/limit/count.ts says what these mean. */
interface RawCount extends Record<'limitBytes' | 'refusals' | 'refusedBytes' | 'usedAtRefusalBytes', number> {
  holder: number;
  holderSilent: boolean;
  cards: Record<'instance' | 'usedBytes' | 'chargedBytes' | 'peakBytes' | 'peakChargedBytes', number>[];
}

export interface Addon {
  /**
   * Uses the first of `candidates` that starts. `machine` is the simulator's file, and `pdh` and `gdi` are the libraries
   * behind Windows' counters. Each is empty if there is none.
   */
  openDriver(candidates: string[], machine: string, pdh: string, gdi: string): DriverHandle;
  /** Returns a ticket. The wait keeps no process alive. */
  read(driver: DriverHandle, ...rest: [...wanted: RawWanted, done: (reading: RawReading) => void]): number;
  /** Takes a request out of the driver's queue, unless its turn has come. */
  withdraw(driver: DriverHandle, ticket: number): void;
  /** Null when the time runs out. With Infinity, the driver is called on this thread. */
  readSync(driver: DriverHandle, ...rest: [...wanted: RawWanted, timeoutMs: number]): RawReading | null;
  /** An `Outcome` of native/simulator/interface.h. */
  allocateSimulated(library: string, machine: string, device: number, bytes: number): number;
  /** False when someone else holds the lock. Never blocks. */
  tryLock(fd: number, exclusive: boolean): boolean;
  unlock(fd: number): void;
  /** Linux only. -1 is no limit. An empty file becomes a job's count. */
  setCountLimit?(fd: number, bytes: number): void;
  /** Linux only. Past `allowedBytes`, the count's job will ask the socket that has the number `holder`. */
  setCountGuard?(fd: number, holder: number, allowedBytes: number): void;
  /** Linux only. Null if the file is no count of this format. */
  readCount?(fd: number): RawCount | null;
  /** Linux only. CUDA's code for an allocation on the first visible device, which is never freed. */
  allocateWithCuda?(bytes: number): number;
  /** Linux only: the orphans of this process's descendants become its children. False if that cannot be done. */
  adoptOrphans?(): boolean;
  /** Linux only: collects a child that Node did not start. False while it runs. */
  collect?(pid: number): boolean;
  /** Linux only: keeps a descriptor from the children that are not given it. */
  closeOnExec?(fd: number): void;
  windows?: WindowsProcesses;
}

/** A job object. */
export type JobHandle = number & { readonly brand: unique symbol };

export interface WindowsProcesses {
  /** Every process, with the pid that its parent had. That pid may be another process's by now. */
  listParents(): [pid: number, parent: number][];
  /** Null if there is no such process, or it is hidden. One that has ended is there while anyone has a handle to it. */
  describeProcess(pid: number): { startTicks: number; zombie: boolean } | null;
  /** With `endsWithUs`, its processes are killed if this process ends before `closeJob`. */
  createJob(endsWithUs: boolean): JobHandle;
  /** False if Windows refuses, or the pid is no longer that process's. */
  addToJob(job: JobHandle, pid: number, startTicks: number): boolean;
  listJob(job: JobHandle): number[];
  terminateJob(job: JobHandle): void;
  /** Its processes run on. */
  closeJob(job: JobHandle): void;
}

type Native = { addon: Addon; file: string; simulator: string } | { addon: null; failure: string };

/**
 * Our code never reads this list. Tools that copy only what a program needs, such as Next.js's standalone build, look for
 * paths that are spelt out like these, and cannot follow node-gyp-build's search.
 */
export const NATIVE_FILES = [
  join(__dirname, '../prebuilds'),
  join(__dirname, '../build/Release/vramkit.node'),
  join(__dirname, '../build/Release/vramkit_limit.so'),
  join(__dirname, '../build/Release/vramkit_simulator.so'),
  join(__dirname, '../build/Release/vramkit_simulator.dll'),
];

let loaded: Native | undefined;

/** The addon and the paths that go with it, or why there is none. */
export function native(): Native {
  loaded ??= load();
  return loaded;
}

function load(): Native {
  try {
    const file = (require('node-gyp-build') as { path(root: string): string }).path(join(__dirname, '..'));
    const simulator = join(dirname(file), `vramkit_simulator.${process.platform === 'win32' ? 'dll' : 'so'}`);
    return { addon: require(file), file, simulator };
  } catch (error) {
    return { addon: null, failure: messageOf(error).split('\n')[0] ?? '' };
  }
}

/** A bundler drops `__filename`, gives it the bundle's name, or invents a path for it. */
const isBundled = () =>
  typeof __filename === 'undefined' || !/[\\/]native\.[jt]s$/.test(__filename) || !existsSync(__filename);

/** Each package manager has its own way to run an install script that it has skipped. */
function howToCompile(): string {
  const project = __filename.split(/[\\/]node_modules[\\/]/)[0];
  if (process.versions.pnp || existsSync(`${project}/node_modules/.yarn-state.yml`)) {
    return 'add "dependenciesMeta": { "vramkit": { "built": true } } to your package.json, and run `yarn install`';
  }
  if (existsSync(`${project}/bun.lock`)) return 'run `bun pm trust vramkit`';
  const command = /[\\/]\.pnpm[\\/]/.test(__filename)
    ? '`pnpm approve-builds` and choose vramkit, or `pnpm rebuild vramkit` if it is approved already'
    : '`npm rebuild vramkit`';
  return `run ${command}. Where install scripts are switched off, run \`node node_modules/vramkit/scripts/install.js\``;
}

function addonRemedy(): string {
  if (!isBundled()) return `To compile it, ${howToCompile()}. That needs a C++ compiler, make and Python.`;
  const how = "esbuild: --external:vramkit; Next.js: serverExternalPackages: ['vramkit']";
  return `vramkit was bundled, and so cannot find its addon. Mark it external (${how}), and install it beside the bundle.`;
}

/** How to get the addon, for the way that this copy was installed. */
export const ADDON_REMEDY = addonRemedy();
