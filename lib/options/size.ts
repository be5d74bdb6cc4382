import { MiB } from '../text/quantities';
import { type Check, invalid } from './check';

/** Bytes as a number, or text such as `8G`, `1.5 GiB` or `512MB`. Every unit is a power of 1024. */
export type Size = number | string;

const EXPECTED = 'a size with a unit, such as 8G, 1.5GiB or 512M (K, M, G or T; 0, or at least 1 MiB)';
const WITH_UNIT = /^(\d+(?:\.\d+)?|\.\d+)\s*([kmgt])(?:i?b)?$/i;

/** Reads a `Size` as whole bytes. Less than 1 MiB is taken for a forgotten unit. */
export const parseSize: Check<number> = (value, field) => {
  const bytes = typeof value === 'string' ? bytesIn(value.trim()) : value;
  if (bytes === 0) return 0;
  if (typeof bytes !== 'number' || !(bytes >= MiB && bytes <= Number.MAX_SAFE_INTEGER)) {
    throw invalid(field, EXPECTED, value);
  }
  return Math.ceil(bytes);
};

function bytesIn(text: string): number {
  if (text === '0') return 0;
  const [, amount, unit] = WITH_UNIT.exec(text) ?? [];
  return unit ? Number(amount) * 1024 ** ('kmgt'.indexOf(unit.toLowerCase()) + 1) : Number.NaN;
}
