// Parsers for the values of flags, in the form that commander takes: `.option('--vram <size>', '…', sizeFlag('--vram'))`.
import type { Check } from '../options/check';
import { parseDuration } from '../options/duration';
import { parseSize } from '../options/size';

export const sizeFlag = (flag: string) => (value: string) => parseSize(value, flag);

export const durationFlag = (flag: string) => (value: string) => parseDuration(value, flag);

/** A decimal number that passes `check`. */
export const numberFlag = (flag: string, check: Check<number>) => (value: string) =>
  check(/^[+-]?(\d+(\.\d+)?|\.\d+)$/.test(value) ? Number(value) : value, flag);
