// The file that is a simulated machine. native/simulator/layout.h is the other side of these offsets.
import {
  chmodSync,
  closeSync,
  existsSync,
  linkSync,
  openSync,
  readFileSync,
  rmSync,
  statSync,
  writeFileSync,
  writeSync,
} from 'node:fs';
import { formatBytes, GiB } from '../../text/quantities';
import { type CardPlan, COMPUTE_MODES, fingerprint, MOST_DEVICES } from './cards';

const FORMAT_VERSION = 1;
const WORD = 8;
const HEADER_BYTES = 16 * WORD;
const DEVICE_BYTES = 232;
const NAME_BYTES = 96;
const UUID_BYTES = 48;
const FILE_BYTES = HEADER_BYTES + MOST_DEVICES * DEVICE_BYTES + 1024 * 40;

export const FAULT_OFFSETS = {
  driverStatus: 2 * WORD,
  delayMs: 3 * WORD,
  stuck: 4 * WORD,
  oldSymbols: 5 * WORD,
  unknownSizes: 6 * WORD,
  hideProcesses: 7 * WORD,
  hostPids: 8 * WORD,
  returnLagMs: 9 * WORD,
};

export const COUNTER_OFFSETS = {
  calls: 10 * WORD,
  starts: 11 * WORD,
  shutdowns: 12 * WORD,
  identityCalls: 13 * WORD,
  processNameCalls: 14 * WORD,
};

const DEVICE_OFFSETS = {
  parent: 16,
  lost: 24,
  name: 40,
  uuid: 136,
  computeMode: 184,
  needsReset: 192,
  contextBytes: 200,
  listLagMs: 208,
  realCallTimes: 216,
};

export const offsetOf = (device: number, field: keyof typeof DEVICE_OFFSETS) =>
  HEADER_BYTES + device * DEVICE_BYTES + DEVICE_OFFSETS[field];

/** The devices of a machine in the file's order: cards, then slices. */
export function devicesOf(cards: CardPlan[]) {
  const slices = cards.flatMap((card, parent) =>
    (card.sliceBytes ?? []).map((totalBytes) => {
      const name = `${nameOf(card)} MIG ${Math.ceil(totalBytes / GiB)}gb`;
      return { totalBytes, parent, name };
    }),
  );
  const all: (CardPlan & { parent?: number })[] = [...cards, ...slices];
  return all.map((device, position) => {
    const {
      totalBytes,
      reservedBytes = 0,
      unified = false,
      parent = -1,
      computeMode = 'default',
      contextBytes = 0,
    } = device;
    const kind = parent < 0 ? 'GPU' : 'MIG';
    const uuid = `${kind}-${fingerprint(cards, position)}-0000-4000-8000-${String(position).padStart(12, '0')}`;
    return { totalBytes, reservedBytes, unified, parent, computeMode, contextBytes, name: nameOf(device), uuid };
  });
}

function nameOf({ name, unified, totalBytes }: CardPlan): string {
  return name ?? (unified ? 'Simulated GB10' : `Simulated GPU ${formatBytes(totalBytes)}`);
}

/** Why the simulator could not use this file; null if it can. */
export function flawOf(path: string): { cause: string; remedy: string } | null {
  const size = statSync(path, { throwIfNoEntry: false })?.size;
  if (size === FILE_BYTES) return null;
  return size === undefined
    ? { cause: 'this simulated machine has been closed', remedy: 'Call close() last, or unset VRAMKIT_SIMULATE_FILE.' }
    : { cause: 'this simulated machine is damaged', remedy: 'Remove the file.' };
}

/** Writes a machine unless one is there. It appears whole, and of several racing processes one wins. */
export function ensureMachine(path: string, cards: CardPlan[]): void {
  if (existsSync(path)) return;
  const draft = `${path}.${Math.random().toString(36).slice(2)}`;
  try {
    writeFileSync(draft, encode(cards), { flag: 'wx' });
    chmodSync(draft, 0o666);
    linkSync(draft, path);
  } catch (error) {
    if (!existsSync(path)) throw error;
  } finally {
    rmSync(draft, { force: true });
  }
}

function words(...values: number[]): Buffer {
  return Buffer.from(BigInt64Array.from(values, BigInt).buffer);
}

function encode(cards: CardPlan[]): Buffer {
  const devices = devicesOf(cards);
  const file = Buffer.alloc(FILE_BYTES);
  words(FORMAT_VERSION, devices.length).copy(file);
  devices.forEach(({ totalBytes, reservedBytes, parent, unified, name, uuid, computeMode, contextBytes }, position) => {
    const start = HEADER_BYTES + position * DEVICE_BYTES;
    words(totalBytes, reservedBytes, parent, 0, Number(unified)).copy(file, start);
    file.write(name, offsetOf(position, 'name'), NAME_BYTES - 1);
    file.write(uuid, offsetOf(position, 'uuid'), UUID_BYTES - 1);
    words(COMPUTE_MODES[computeMode]).copy(file, offsetOf(position, 'computeMode'));
    words(contextBytes).copy(file, offsetOf(position, 'contextBytes'));
  });
  return file;
}

/** Changes one word in place, for every process that has the machine mapped. */
export function writeWord(path: string, offset: number, value: number): void {
  const fd = openSync(path, 'r+');
  try {
    writeSync(fd, words(value), 0, WORD, offset);
  } finally {
    closeSync(fd);
  }
}

interface StoredDevice {
  /** The position that the simulator knows it by. */
  index: number;
  uuid: string;
  /** -1 for a card. */
  parent: number;
  gpuInstanceId: number;
  migDevices: StoredDevice[];
}

/** The cards and slices in a machine's file. */
export function readDevices(path: string): StoredDevice[] {
  const file = readFileSync(path);
  const length = Math.min(Number(file.readBigInt64LE(WORD)), MOST_DEVICES);
  const devices = Array.from({ length }, (_, index): StoredDevice => {
    const uuidAt = offsetOf(index, 'uuid');
    const uuid = file.toString('utf8', uuidAt, file.indexOf(0, uuidAt));
    const parent = Number(file.readBigInt64LE(offsetOf(index, 'parent')));
    return { index, uuid, parent, gpuInstanceId: index, migDevices: [] };
  });
  for (const device of devices) devices[device.parent]?.migDevices.push(device);
  return devices;
}
