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
import { type CardPlan, fingerprint, MOST_DEVICES } from './cards';

const FORMAT_VERSION = 1;
const WORD = 8;
const HEADER_BYTES = 16 * WORD;
const DEVICE_BYTES = 232;
const TEXT_BYTES = 96;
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

export const lostOffset = (device: number) => HEADER_BYTES + device * DEVICE_BYTES + 3 * WORD;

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
    const { totalBytes, reservedBytes = 0, unified = false, parent = -1 } = device;
    const kind = parent < 0 ? 'GPU' : 'MIG';
    const uuid = `${kind}-${fingerprint(cards, position)}-0000-4000-8000-${String(position).padStart(12, '0')}`;
    return { totalBytes, reservedBytes, unified, parent, name: nameOf(device), uuid };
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
  devices.forEach(({ totalBytes, reservedBytes, parent, unified, name, uuid }, position) => {
    const start = HEADER_BYTES + position * DEVICE_BYTES;
    const text = start + words(totalBytes, reservedBytes, parent, 0, Number(unified)).copy(file, start);
    file.write(name, text, TEXT_BYTES - 1);
    file.write(uuid, text + TEXT_BYTES, TEXT_BYTES - 1);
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

/** The devices in a machine's file. `index` is the position that the simulator knows each by; a card's `parent` is -1. */
export function readDevices(path: string): { index: number; uuid: string; parent: number }[] {
  const file = readFileSync(path);
  return Array.from({ length: Math.min(Number(file.readBigInt64LE(WORD)), MOST_DEVICES) }, (_, index) => {
    const start = HEADER_BYTES + index * DEVICE_BYTES;
    const uuidAt = start + DEVICE_BYTES - TEXT_BYTES;
    const uuid = file.toString('utf8', uuidAt, file.indexOf(0, uuidAt));
    return { index, uuid, parent: Number(file.readBigInt64LE(start + 2 * WORD)) };
  });
}
