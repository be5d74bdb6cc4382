// Tells the files that vramkit unpacked into a build's folder from those that the user has added or changed since.
import { lstat, open, readdir, readlink, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { digestOf } from './digest';

export interface UnpackedFile {
  name: string;
  /** A file's SHA-256, or a link's target. */
  fingerprint: string;
}

async function fingerprintOf(path: string): Promise<string> {
  const stats = await lstat(path);
  if (stats.isSymbolicLink()) return `link to ${await readlink(path)}`;
  return stats.isFile() ? digestOf(path) : 'not a file';
}

/** Lists a folder that has just been unpacked. */
export async function listUnpacked(folder: string): Promise<UnpackedFile[]> {
  const files: UnpackedFile[] = [];
  for (const name of await readdir(folder)) files.push({ name, fingerprint: await fingerprintOf(join(folder, name)) });
  return files;
}

/** Writes a folder's files through to the disk, so that a power cut cannot leave an installed build with empty files. */
export async function flushUnpacked(folder: string): Promise<void> {
  for (const entry of await readdir(folder, { withFileTypes: true })) {
    if (!entry.isFile()) continue;
    const file = await open(join(folder, entry.name), 'r+');
    await file.sync().finally(() => file.close());
  }
}

/** Deletes the files of the list that are still as they were unpacked. */
export async function removeUnpacked(folder: string, files: readonly UnpackedFile[]): Promise<void> {
  const unpacked = new Map(files.map(({ name, fingerprint }) => [name, fingerprint]));
  for (const name of await readdir(folder)) {
    const path = join(folder, name);
    if (unpacked.has(name) && unpacked.get(name) === (await fingerprintOf(path))) await rm(path);
  }
}
