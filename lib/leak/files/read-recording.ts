import { codeOf, messageOf, VramkitError } from '../../errors';
import type { Spell } from '../check-options';
import type { LeakTestOptions } from '../options';
import type { Recording } from '../recording';
import { withDoubtsFromNotes } from './earlier-notes';
import { journalReader } from './journal';
import { readLines } from './lines';
import { namedColumns } from './log/columns';
import { logReader } from './log/reader';

/** Reads a `--record` file or a log, telling them apart by their content. */
export async function readRecording(path: string, options: LeakTestOptions, spell: Spell): Promise<Recording> {
  const { columns, unit, warmupMs, device, signal } = options;
  const names = columns === undefined ? undefined : namedColumns(columns, spell('columns'));
  const choose = (head: string[]) => {
    const first = head.find((text) => text.trim() !== '') ?? '';
    if (first.startsWith('PK\x03\x04')) throw new Error('a workbook or an archive. Save it as CSV');
    if (!/^\s*\{/.test(first)) return logReader(head, { names, unit, warmupMs, device, spell });
    if (names || unit)
      throw new Error(`a recording has no use for ${spell(names ? 'columns' : 'unit')}, which is for logs`);
    return journalReader(device);
  };
  try {
    const recording = withDoubtsFromNotes(await readLines(path, choose, signal), options, spell);
    return { ...recording, target: recording.target ?? path };
  } catch (cause) {
    signal?.throwIfAborted();
    if (codeOf(cause) === 'NO_DEVICES') throw cause;
    throw new VramkitError('INVALID_RECORDING', `${path}: ${messageOf(cause)}`, { cause });
  }
}
