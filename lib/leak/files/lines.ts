import { createReadStream } from 'node:fs';
import { stat } from 'node:fs/promises';
import { decoderFor } from '../../text/decode';
import { formatBytes, MiB } from '../../text/quantities';
import type { Recording } from '../recording';
import { badLine } from './bad-line';

const LARGEST_FILE_BYTES = 128 * MiB;
/** The length of the start by which a file's layout is told, and of the longest line, in characters. */
const HEAD_LENGTH = MiB;

/** Lines count from 1. `unfinished`: the file ends without a line end, so this one may have been cut. */
export type LineReader = (text: string, line: number, unfinished: boolean) => void;

export interface FileReader {
  read: LineReader;
  finish(): Recording;
}

/** Streams a file through the reader that `choose` picks for its first lines. */
export async function readLines(
  path: string,
  choose: (head: string[]) => FileReader,
  signal?: AbortSignal,
): Promise<Recording> {
  let reader: FileReader | undefined;
  let [pending, line] = ['', 0];
  const flush = (last: boolean) => {
    // A CR at the end of a chunk may be half of a CRLF.
    const lines = pending.split(last ? /\r\n?|\n/ : /\r\n|\r(?!$)|\n/);
    reader ??= choose(lines);
    pending = lines.pop() as string;
    for (const text of lines) reader.read(text, ++line, false);
    if (pending.length > HEAD_LENGTH) throw badLine(line + 1, `longer than ${formatBytes(HEAD_LENGTH)}: not a log`);
    if (last) reader.read(pending, ++line, true);
    return reader;
  };
  for await (const text of chunksOf(path, signal)) {
    pending += text;
    if (reader || pending.length >= HEAD_LENGTH) flush(false);
  }
  return flush(true).finish();
}

async function* chunksOf(path: string, signal?: AbortSignal): AsyncGenerator<string> {
  const tooLarge = new Error(`larger than ${formatBytes(LARGEST_FILE_BYTES)}. Log fewer fields, or less often`);
  if ((await stat(path)).size > LARGEST_FILE_BYTES) throw tooLarge;
  const stream = createReadStream(path, { signal });
  let decoder: ReturnType<typeof decoderFor> | undefined;
  for await (const bytes of stream) {
    // A pipe has no size to ask for.
    if (stream.bytesRead > LARGEST_FILE_BYTES) throw tooLarge;
    decoder ??= decoderFor(bytes);
    yield decoder.decode(bytes, { stream: true });
  }
}
