import type { Spell } from '../../check-options';
import type { LineReader } from '../lines';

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
  /** The user's names for the columns. */
  names?: string[];
  unit?: string;
  warmupMs?: number;
  /** The card to judge. Default: all. */
  device?: number | string;
  spell: Spell;
}

/** Turns the lines of one layout into rows. */
export interface Layout {
  read: LineReader;
  /** Refuses what only the whole log shows to be wrong. */
  check?(): void;
}
