import { existsSync } from 'node:fs';
import { cp, mkdir, readdir, rename, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { KEY, platformOf } from '../keys';
import { withClaim } from './claim';
import { executableIn, Slot } from './slot';

/** Moves a build that an older installer left directly in `<root>/runtime/` into the folder of the platform's CPU key. */
export async function gatherLooseFiles(
  key: string,
  { root, executable, signal }: { root: string; executable?: string; signal?: AbortSignal },
): Promise<void> {
  const slot = new Slot(root, platformOf(key));
  const { runtime, folder } = slot;
  const isDue = () => KEY.test(key) && executableIn(runtime, executable) && !existsSync(folder);
  if (!isDue()) return;
  await withClaim(runtime, slot.key, { signal }, async (work) => {
    if (!isDue()) return;
    const names = (await readdir(runtime, { withFileTypes: true }))
      .filter((entry) => !entry.isDirectory() && !KEY.test(entry.name.replace(/\.json$/, '')))
      .map(({ name }) => name);
    // Copied, then removed: a kill half-way through moving them would leave two halves.
    const staged = join(work, 'build');
    await mkdir(staged);
    for (const name of names) await cp(join(runtime, name), join(staged, name), { verbatimSymlinks: true });
    await rm(slot.recordFile, { force: true });
    await rename(staged, folder);
    // Windows keeps a file that is running; the copy serves all the same.
    await Promise.allSettled(names.map((name) => rm(join(runtime, name))));
  });
}
