// A build that is replaced is first renamed to `<key>.old-N`, with a copy of its record beside it. The copy is removed
// once the old folder has been cleared out, so the next installer can finish the work of one that was killed.
import { existsSync, readdirSync } from 'node:fs';
import { lstat, readdir, rename, rm, rmdir } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import { readRecord } from './record';
import { removeUnpacked } from './unpacked-files';

/** An unused name for the build in `folder` to move to. */
export function nextOldFolder(folder: string): string {
  for (let number = 1; ; number++) {
    const old = `${folder}.old-${number}`;
    if (!existsSync(old) && !existsSync(`${old}.json`)) return old;
  }
}

/** The old folders of the build in `folder` that have not been cleared out yet. */
export function unclearedOldFolders(folder: string): string[] {
  const runtime = dirname(folder);
  const names = existsSync(runtime) ? readdirSync(runtime) : [];
  const olds = names.flatMap((name) => /^(.*\.old-\d+)\.json$/.exec(name)?.[1] ?? []);
  return olds.filter((name) => name.startsWith(`${basename(folder)}.old-`)).map((name) => join(runtime, name));
}

/** Moves what is in `old` to `folder`, except for the names that are taken there. */
async function carryOver(old: string, folder: string): Promise<void> {
  for (const name of await readdir(old)) {
    const isTaken = await lstat(join(folder, name)).then(Boolean, () => false);
    if (!isTaken) await rename(join(old, name), join(folder, name));
  }
}

/** Deletes what was unpacked into `old`, and moves the user's files to `folder`. Resolves to whether `old` remains. */
export async function clearOldFolder(old: string, folder: string): Promise<boolean> {
  const files = (await readRecord(`${old}.json`))?.files;
  try {
    // A link in the folder's place leads to a folder of the user's, which is left alone.
    if (files && (await lstat(old)).isDirectory()) {
      await removeUnpacked(old, files);
      if (existsSync(folder)) await carryOver(old, folder);
    }
    await rmdir(old);
  } catch {
    // The folder is not empty, or Windows holds a file that is running. The new build serves all the same.
  }
  await rm(`${old}.json`, { force: true });
  return existsSync(old);
}
