import { createReadStream } from 'node:fs';
import { pipeline } from 'node:stream';
import { text } from 'node:stream/consumers';
import { createInflateRaw } from 'node:zlib';
import { openPromise, type Entry as ZipEntry, type ZipFile } from 'yauzl';
import { CHUNK_BYTES, type Pieces } from './entry';

const TYPE_BITS = 0o170000;
const SYMLINK = 0o120000;
const LONGEST_TARGET_BYTES = 4096;

/** yauzl's own streams move 16 KiB at a time, which is slow for a library of 500 MB. */
async function* contentOf(entry: ZipEntry, zip: ZipFile, file: string): AsyncGenerator<Buffer> {
  if (!entry.canDecodeFileData()) throw new Error(`${entry.fileName} is encrypted, or not compressed with deflate`);
  let bytes = 0;
  if (entry.compressedSize > 0) {
    const { fileDataStart: start } = await zip.readLocalFileHeaderPromise(entry, { minimal: true });
    const raw = createReadStream(file, { start, end: start + entry.compressedSize - 1, highWaterMark: CHUNK_BYTES });
    const stored = entry.compressionMethod === 0;
    for await (const chunk of stored ? raw : pipeline(raw, createInflateRaw({ chunkSize: CHUNK_BYTES }), () => {})) {
      bytes += chunk.length;
      if (bytes > entry.uncompressedSize) break;
      yield chunk;
    }
  }
  if (bytes !== entry.uncompressedSize) throw new Error(`${entry.fileName} is not of the size that it declares`);
}

export async function* readZip(file: string): Pieces {
  const zip = await openPromise(file, { lazyEntries: true });
  for await (const entry of zip.eachEntry()) {
    const { fileName: path, uncompressedSize: bytes } = entry;
    const mode = entry.externalFileAttributes >>> 16;
    if (path.endsWith('/')) {
      yield { type: 'folder', path, bytes };
    } else if ((mode & TYPE_BITS) !== SYMLINK) {
      yield { type: 'file', path, bytes, runnable: (mode & 0o111) !== 0 };
      yield* contentOf(entry, zip, file);
    } else if (bytes > LONGEST_TARGET_BYTES) {
      yield { type: 'other', path, bytes };
    } else {
      yield { type: 'symlink', path, bytes, target: await text(contentOf(entry, zip, file)) };
    }
  }
}
