import { codeOf, messageOf, VramkitError } from '../../errors';
import type { Spell } from '../check-options';
import type { LeakTestOptions } from '../options';
import type { Recording } from '../recording';
import { UnknownLayout, UnknownUnit } from './bad-line';
import { withDoubtsFromNotes } from './earlier-notes';
import { journalReader } from './journal';
import { type FileReader, readLines } from './lines';
import { parseColumns } from './log/given-columns';
import type { LogOptions } from './log/layout';
import { parsePattern } from './log/matching';
import { offerFor } from './log/offer';
import { logReader } from './log/reader';
import { spelt } from './log/spelling';

/** Reads a `--record` file or a log, telling them apart by their content. */
export async function readRecording(path: string, options: LeakTestOptions, spell: Spell): Promise<Recording> {
  const { unit, warmupMs, device, signal } = options;
  const columns = options.columns === undefined ? undefined : parseColumns(options.columns, spell('columns'));
  const pattern = options.pattern === undefined ? undefined : parsePattern(options.pattern, spell('pattern'));
  const logOptions = { columns, pattern, unit, warmupMs, device, spell };
  let head: string[] = [];
  const choose = (lines: string[]) => {
    head = [...lines];
    return readerFor(head, logOptions);
  };
  try {
    const recording = withDoubtsFromNotes(await readLines(path, choose, signal), options, spell);
    return { ...recording, target: recording.target ?? path };
  } catch (cause) {
    signal?.throwIfAborted();
    if (codeOf(cause) === 'NO_DEVICES') throw cause;
    const message = `${path}: ${messageOf(cause)}${remedyFor(cause, head, logOptions)}`;
    throw new VramkitError('INVALID_RECORDING', message, { cause });
  }
}

function readerFor(head: string[], options: LogOptions): FileReader {
  const first = head.find((text) => text.trim() !== '') ?? '';
  if (first.startsWith('PK\x03\x04')) throw new Error('a workbook or an archive. Save it as CSV');
  if (/\0.\0.\0/.test(first) && /[^\0]\0[^\0]/.test(first)) {
    throw new Error('not text, or UTF-16 without a byte-order mark. Save it as UTF-8');
  }
  const isJson = /^\s*\{/.test(first);
  if (isJson && first.includes('"vramkit-leak"')) {
    const idle = (['columns', 'pattern', 'unit'] as const).find((name) => options[name]);
    if (idle) throw new Error(`a recording has no use for ${options.spell(idle)}, which is for logs`);
    return journalReader(options.device);
  }
  if (isJson && !options.pattern) throw new UnknownLayout(1, `JSON, but not what ${options.spell('record')} writes`);
  return logReader(head, options);
}

function remedyFor(refusal: unknown, head: string[], options: LogOptions): string {
  if (refusal instanceof UnknownLayout) return `.\n${offerFor(head, options)}`;
  if (refusal instanceof UnknownUnit) return `. Most likely:\n  ${spelt({ unit: refusal.likelyUnit }, options.spell)}`;
  return '';
}
