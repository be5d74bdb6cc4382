// nvidia-smi's values. Whatever is not a number is unknown.
import { MiB } from '../../text/quantities';
import type { DeviceMemory } from '../types';

type Cell = string | undefined;

export function lines(text: string): string[] {
  return text.split(/[\r\n]/).filter((line) => line.trim() !== '');
}

/** Cells are never quoted, so only the last one can hold a comma. Null for a line with too few, such as an error. */
export function splitRow(line: string, count: number): string[] | null {
  const cells = line.split(',');
  if (cells.length < count) return null;
  return [...cells.slice(0, count - 1), cells.slice(count - 1).join(',')].map((cell) => cell.trim());
}

export function textIn(cell: Cell): string | null {
  return !cell || /^(\[.*\]|N\/A|ERR!|Unknown Error)$/i.test(cell) ? null : cell;
}

/** With the eight-digit domain that NVML gives: old drivers print four. */
export function busIdIn(cell: Cell): string | null {
  return (
    /^[\da-f]{4,8}:[\da-f]{2}:[\da-f]{2}\.\d$/i
      .exec(cell ?? '')?.[0]
      .toUpperCase()
      .padStart(16, '0') ?? null
  );
}

export function numberIn(cell: Cell): number | null {
  const [, digits] = /^(\d{1,9}(?:\.\d{1,9})?) ?(?:MiB|W|%|C)?$/.exec(cell ?? '') ?? [];
  return digits === undefined ? null : Number(digits);
}

export function bytesIn(cell: Cell): number | null {
  const mebibytes = numberIn(cell);
  return mebibytes === null ? null : Math.round(mebibytes * MiB);
}

export function memoryIn(cell: (name: 'total' | 'used' | 'free' | 'reserved') => Cell): DeviceMemory | null {
  const totalBytes = bytesIn(cell('total'));
  const usedBytes = bytesIn(cell('used'));
  const freeBytes = bytesIn(cell('free'));
  if (totalBytes === null || usedBytes === null || freeBytes === null) return null;
  return { totalBytes, usedBytes, freeBytes, reservedBytes: bytesIn(cell('reserved')) };
}

/** From `--version`, `-q` or the banner. From driver 610 the number has a new label, and the old one has a sentence. */
export function cudaVersionIn(text: string): number | null {
  const [, major, minor] = /CUDA (?:UMD )?Version *: *(\d{1,3})\.(\d{1,2})\b/i.exec(text) ?? [];
  return major === undefined ? null : Number(major) * 1000 + Number(minor) * 10;
}
