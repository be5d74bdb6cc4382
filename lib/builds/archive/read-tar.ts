import { createReadStream } from 'node:fs';
import { pipeline } from 'node:stream';
import { createGunzip } from 'node:zlib';
import { Parser, type ReadEntry } from 'tar';
import { CHUNK_BYTES, type Entry, type Pieces } from './entry';

function toEntry({ type, path, size: bytes, mode = 0, linkpath: target = '' }: ReadEntry): Entry {
  if (type === 'File' || type === 'OldFile' || type === 'ContiguousFile') {
    return { type: 'file', path, bytes, runnable: (mode & 0o111) !== 0 };
  }
  if (type === 'SymbolicLink') return { type: 'symlink', path, bytes, target };
  if (type === 'Link') return { type: 'hardlink', path, bytes, target };
  return { type: type === 'Directory' ? 'folder' : 'other', path, bytes };
}

export async function* readTarGz(file: string): Pieces {
  const ready: (Entry | Buffer)[] = [];
  let ended = false;
  let failure: unknown;
  const parser = new Parser({ strict: true })
    .on('entry', (entry: ReadEntry) => {
      const heading = toEntry(entry);
      ready.push(heading);
      entry.on('data', (chunk) => heading.type === 'file' && ready.push(chunk)).resume();
    })
    .on('ignoredEntry', ({ path, size }: ReadEntry) => ready.push({ type: 'other', path, bytes: size }))
    .on('eof', () => {
      ended = true;
    })
    .on('error', (error) => {
      failure ??= error;
    });

  // The parser can inflate too, but on the main thread, and a whole chunk at a time however large it grows.
  const source = createReadStream(file, { highWaterMark: CHUNK_BYTES });
  for await (const chunk of pipeline(source, createGunzip({ chunkSize: CHUNK_BYTES }), () => {})) {
    parser.write(chunk);
    if (failure) throw failure;
    yield* ready.splice(0);
    if (ended) return;
  }
  parser.end();
  if (failure) throw failure;
  yield* ready;
}
