import { createReadStream } from 'node:fs';
import { messageOf, VramkitError } from '../../errors';
import { decodeText } from '../../text/decode';
import { formatBytes, MiB } from '../../text/quantities';
import type { Recording } from '../recording';
import { parseJournal } from './journal';
import { parseSmiLog } from './smi-log';

const LARGEST_FILE_BYTES = 128 * MiB;

/** Reads a `--record` file or an nvidia-smi log, telling them apart by their content. */
export async function readRecording(path: string): Promise<Recording> {
  try {
    // A stream, because a pipe has no size to ask for.
    const bytes = Buffer.concat(
      await createReadStream(path, { end: LARGEST_FILE_BYTES, highWaterMark: MiB }).toArray(),
    );
    if (bytes.length > LARGEST_FILE_BYTES) {
      throw new Error(`larger than ${formatBytes(LARGEST_FILE_BYTES)}. Log fewer fields, or less often`);
    }
    if (bytes.toString('latin1', 0, 4) === 'PK\x03\x04') throw new Error('a workbook or an archive. Save it as CSV');
    const text = decodeText(bytes);
    const lines = text.split(/\r\n|\r|\n/);
    const recording = /^\s*\{/.test(text) ? parseJournal(lines) : parseSmiLog(lines);
    return { ...recording, target: recording.target ?? path };
  } catch (cause) {
    throw new VramkitError('INVALID_RECORDING', `${path}: ${messageOf(cause)}`, { cause });
  }
}
