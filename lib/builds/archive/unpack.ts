import { createReadStream } from 'node:fs';
import { buffer } from 'node:stream/consumers';
import { messageOf, VramkitError } from '../../errors';
import { printable, shorten } from '../../text/printable';
import { isDiskError } from '../store/disk-error';
import type { Pieces } from './entry';
import type { FlatFolder } from './flat-folder';

/** Goes by the first bytes, as a pin need not name its asset. */
async function read(file: string): Promise<Pieces> {
  const magic = (await buffer(createReadStream(file, { end: 1 }))).toString('hex');
  if (magic === '504b') return (await import('./read-zip')).readZip(file);
  if (magic === '1f8b') return (await import('./read-tar')).readTarGz(file);
  throw new Error('it is neither a zip nor a tar.gz');
}

/** Unpacks one archive. What is wrong with the archive, and not with the disk, is `BUILD_VERIFICATION`. */
export async function unpack(file: string, asset: string, into: FlatFolder, signal?: AbortSignal): Promise<void> {
  try {
    await into.add(await read(file), signal);
  } catch (cause) {
    if (isDiskError(cause)) throw cause;
    const problem = printable(shorten(messageOf(cause), 300));
    throw new VramkitError('BUILD_VERIFICATION', `${asset} cannot be unpacked: ${problem}`, { cause });
  }
}
