import { chmodSync, existsSync, mkdtempSync, readFileSync, renameSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { arrayOf, boolean, invalid, name, object, oneOf } from '../options/check';
import { parseSize, type Size } from '../options/size';
import { type DriverProbe, driverProbe } from '../probe/driver-probe';
import { type CardPlan, MOST_DEVICES, parseCards } from '../probe/simulator/cards';
import { COUNTER_OFFSETS, devicesOf, ensureMachine } from '../probe/simulator/machine-file';
import { simulatorSource } from '../probe/simulator/source';
import { formatBytes, MiB } from '../text/quantities';
import { type Allocation, allocateOn } from './allocate';
import { type Faults, playFaults } from './faults';

export interface SimulatedCard {
  memory: Size;
  /** What the driver keeps for itself. Default: 0. */
  reserved?: Size;
  /** What each process takes with its first allocation and keeps, as a CUDA context does (518M on an H200). Default: 0. */
  context?: Size;
  name?: string;
  /** Turns MIG on, with up to 7 slices of these sizes. */
  mig?: Size[];
  /** Shares the host's RAM, as a GB10 does. */
  unified?: boolean;
  /** `exclusive-process` refuses a second process, and `prohibited` any. Default: `default`. */
  computeMode?: 'default' | 'exclusive-process' | 'prohibited';
}

/** How often the driver has been called, by all processes together. */
export type DriverCounters = Record<keyof typeof COUNTER_OFFSETS, number>;

export interface SimulatedGpus {
  /** Add this to a process's environment, and it sees these cards and a ledger of their own. */
  env: { VRAMKIT_SIMULATE: string; VRAMKIT_SIMULATE_FILE: string; VRAMKIT_STATE_DIR: string };
  /** Reads these cards, whatever the environment says. The programs that a pool with this probe starts see them too. */
  probe: DriverProbe;
  /** Takes memory for this process, on a card's index or any device's UUID. Default: card 0. */
  allocate(size: Size, options?: { device?: number | string }): Allocation;
  /** Changes the faults that are named, at once and for every process. */
  setFaults(faults: Faults): void;
  counters(): DriverCounters;
  /** Removes the cards and their ledger. */
  close(): void;
}

const MOST_SLICES = 7;
const checkCard = object(
  {
    memory: parseSize,
    reserved: parseSize,
    context: parseSize,
    name,
    mig: arrayOf(parseSize),
    unified: boolean,
    computeMode: oneOf(['default', 'exclusive-process', 'prohibited']),
  },
  ['memory'],
);

function toPlan(value: unknown, field: string): CardPlan {
  const { memory, reserved = 0, context, mig = [], ...rest } = checkCard(value, field);
  if (reserved >= memory) throw invalid(`${field}.memory`, 'more than the reserve', memory);
  if (mig.length > MOST_SLICES) throw invalid(`${field}.mig`, `at most ${MOST_SLICES} slices`, mig.length);
  if (mig.includes(0) || mig.reduce((sum, bytes) => sum + bytes, reserved) > memory) {
    throw invalid(
      `${field}.mig`,
      'sizes above 0 that fit on the card together',
      mig.map((bytes) => formatBytes(bytes)).join(', '),
    );
  }
  return { totalBytes: memory, reservedBytes: reserved, sliceBytes: mig, contextBytes: context, ...rest };
}

function remove(folder: string): void {
  const windows = process.platform === 'win32';
  rmSync(windows ? join(folder, 'state') : folder, { recursive: true, force: true, maxRetries: 5 });
  if (!windows) return;
  // Windows may refuse to delete the machine while a process has it mapped. Under another name, nobody new finds it.
  const [machine, closed] = [join(folder, 'machine'), join(folder, 'closed')];
  try {
    if (existsSync(machine)) renameSync(machine, closed);
    rmSync(folder, { recursive: true, force: true });
  } catch {}
}

/** A machine of simulated cards, described as `2x24G` or `24G,8G`, or card by card. */
export function simulateGpus(cards: string | SimulatedCard[] = '2x24G', faults?: Faults): SimulatedGpus {
  const plans = typeof cards === 'string' ? parseCards(cards, 'cards') : arrayOf(toPlan)(cards, 'cards');
  const count = devicesOf(plans).length;
  if (count < 1 || count > MOST_DEVICES) throw invalid('cards', `1 to ${MOST_DEVICES} cards and slices`, count);

  const folder = mkdtempSync(join(tmpdir(), 'vramkit-gpus-'));
  const machine = join(folder, 'machine');
  const close = () => remove(folder);
  try {
    chmodSync(folder, 0o1777);
    ensureMachine(machine, plans);
    playFaults(machine, plans.length, faults);
  } catch (error) {
    close();
    throw error;
  }

  const source = simulatorSource(machine);
  const env = {
    VRAMKIT_SIMULATE: plans.map(({ totalBytes }) => `${totalBytes / MiB}M`).join(','),
    VRAMKIT_SIMULATE_FILE: machine,
    VRAMKIT_STATE_DIR: join(folder, 'state'),
  };
  return {
    env,
    probe: Object.assign(driverProbe({ sources: [() => source], forced: true }), { childEnv: { ...env } }),
    allocate: (size, options) => allocateOn(machine, undefined, size, options),
    setFaults: (changed) => playFaults(machine, plans.length, changed),
    counters() {
      const file = readFileSync(machine);
      const read = ([name, offset]: [string, number]) => [name, Number(file.readBigInt64LE(offset))];
      return Object.fromEntries(Object.entries(COUNTER_OFFSETS).map(read));
    },
    close,
  };
}
