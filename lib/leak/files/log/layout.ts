import type { Spell } from '../../check-options';
import type { LineReader } from '../lines';
import type { GivenColumns } from './given-columns';

/** One reading of a card, or of a process on it, from a log of any layout. */
export interface Row {
  line: number;
  atMs: number;
  usedBytes: number | null;
  /** The card's size, where the log states it. */
  totalBytes: number | null;
  freeBytes: number | null;
  index: number | null;
  uuid: string | null;
  /** The bus id or the serial number. */
  otherId: string | null;
  name: string | null;
  host: string | null;
  pid: string | null;
}

export interface LogOptions {
  columns?: GivenColumns;
  pattern?: RegExp;
  unit?: string;
  warmupMs?: number;
  /** The card to judge. Default: all. */
  device?: number | string;
  spell: Spell;
}

/** Turns the lines of one layout into rows. */
export interface Layout {
  read: LineReader;
  /** Called after the last line. Refuses what only the whole log shows to be wrong, and returns notes for the report. */
  finish?(): string[];
}

const CARD_NUMBER = /^(?:gpu|cuda|card|nvidia)?[ :_#-]?(\d+)(?:[.,]0+)?(?:E\+?0+)?$/i;

/** What a log calls "gpu" may be a card's number, its UUID or only its model. */
export function cardNamed(text: string | null): Pick<Row, 'index' | 'uuid' | 'name'> {
  const number = text && CARD_NUMBER.exec(text)?.[1];
  if (number) return { index: Number(number), uuid: null, name: null };
  const isUuid = text !== null && /^(GPU|MIG)-/.test(text);
  return { index: null, uuid: isUuid ? text : null, name: isUuid ? null : text };
}
