// What a simulated machine has in it.
import { invalid } from '../../options/check';
import { parseSize } from '../../options/size';

export const MOST_DEVICES = 128;

/** NVML's numbers. */
export const COMPUTE_MODES = { default: 0, prohibited: 2, 'exclusive-process': 3 };

export interface CardPlan {
  totalBytes: number;
  reservedBytes?: number;
  contextBytes?: number;
  name?: string;
  unified?: boolean;
  sliceBytes?: number[];
  computeMode?: keyof typeof COMPUTE_MODES;
}

const EXPECTED = `1 to ${MOST_DEVICES} cards such as 2x24G or 24G,8G`;

/** Reads `2x24G` or `24G,8G`. */
export function parseCards(text: string, field: string): CardPlan[] {
  const cards: CardPlan[] = [];
  for (const group of text.split(',')) {
    const [, times = '1', size] = /^(?:(\d+) ?x)?(.*)$/is.exec(group.trim()) ?? [];
    const count = Number(times);
    const totalBytes = bytesOrZero(size);
    if (count < 1 || cards.length + count > MOST_DEVICES || totalBytes === 0) throw invalid(field, EXPECTED, text);
    cards.push(...Array.from({ length: count }, () => ({ totalBytes })));
  }
  return cards;
}

function bytesOrZero(size: string | undefined): number {
  try {
    return parseSize(size, 'size');
  } catch {
    return 0;
  }
}

/** Eight hex digits (FNV-1a) that stand for these cards, so that unlike machines never share a UUID or a file. */
export function fingerprint(cards: CardPlan[], salt = 0): string {
  let hash = 0x811c9dc5;
  for (const byte of Buffer.from(JSON.stringify([salt, cards]))) hash = Math.imul(hash ^ byte, 0x01000193);
  return (hash >>> 0).toString(16).padStart(8, '0');
}
