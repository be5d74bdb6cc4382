import { VramkitError } from '../errors';
import type { Limits } from './limits';
import { type Column, Trace } from './trace';
import type { RequestReport, SeenProcess } from './types';

/** What tells one card from another. A log may give none of it. */
export interface CardId {
  index: number | null;
  uuid: string | null;
}

/** The readings of one card, in order of time. */
export interface Series extends CardId {
  label: string;
  atMs: Column;
  usedBytes: Column;
  totalBytes: number | null;
  /** The most that a live run saw between the readings. */
  peakBytes?: number;
  /** The processes that a live run saw on the card, by pid. */
  processes?: Map<number, SeenProcess>;
}

export const traceOf = ({ atMs, usedBytes, totalBytes }: Series) =>
  new Trace(atMs.values, usedBytes.values, totalBytes);

/** All that was measured, from whatever source, with times counted from the start. A verdict needs nothing else. */
export interface Recording {
  label: string | null;
  target: string | null;
  simulated: boolean;
  limits: Limits;
  series: Series[];
  loadEndMs: number | null;
  /** From when a reading counts for `recovery`. Null if the run ended before the cool-down did. */
  restEndMs: number | null;
  /** The last moment before each restart at which the server was known to be up. */
  restartsMs: number[];
  /** Undefined: not asked for. Null: asked for, and not known. */
  ooms?: number | null;
  requests: RequestReport | null;
  doubts: string[];
  notes: string[];
}

export function emptyRecording(known: Partial<Recording> & Pick<Recording, 'limits'>): Recording {
  const nothing = { label: null, target: null, simulated: false, loadEndMs: null, restEndMs: null, requests: null };
  return { ...nothing, series: [], restartsMs: [], doubts: [], notes: [], ...known };
}

/** Whether `choice`, an index or the start of a UUID, names this card. */
export function isCard({ index, uuid }: CardId, choice: number | string): boolean {
  const typed = String(choice).toLowerCase();
  return /^\d+$/.test(typed) ? Number(typed) === index : (uuid?.toLowerCase().startsWith(typed) ?? false);
}

/** The cards that `choice` names, or all when there is none. */
export function chooseCards<T extends CardId & { label: string }>(cards: T[], choice?: number | string): T[] {
  if (choice === undefined) return cards;
  const chosen = cards.filter((card) => isCard(card, choice));
  if (chosen.length > 0) return chosen;
  const found = cards.map(({ label }) => label).join(', ') || 'none';
  throw new VramkitError('NO_DEVICES', `no card has the index or UUID "${choice}". The cards are: ${found}`);
}
