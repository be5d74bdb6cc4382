import { existsSync } from 'node:fs';
import { cp, mkdir, readdir, rename, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { KEY, platformOf } from '../keys';
import { withClaim } from './claim';
import { refuseForeignRecord } from './record';
import { executableIn, Slot } from './slot';

interface Place {
  root: string;
  executable?: string;
  platform?: string;
  signal?: AbortSignal;
}

/** The program directly in `<root>/runtime/`, if `key` is a CPU key that has no folder yet. */
export function looseExecutable(key: string, { root, executable, platform }: Place): string | undefined {
  const { runtime, folder } = new Slot(root, key);
  return platformOf(key, platform) === key && !existsSync(folder) ? executableIn(runtime, executable) : undefined;
}

/** Moves a build that an older installer left directly in `<root>/runtime/` into the folder of the platform's CPU key. */
export async function gatherLooseFiles(key: string, { root, executable, platform, signal }: Place): Promise<void> {
  const cpuKey = platformOf(key, platform);
  if (cpuKey === undefined || !KEY.test(key)) return;
  const slot = new Slot(root, cpuKey);
  const { runtime, folder } = slot;
  const isDue = () => looseExecutable(cpuKey, { root, executable, platform });
  if (!isDue()) return;
  const isRecord = (name: string) => name.endsWith('.json') && platformOf(name.slice(0, -5), platform) !== undefined;
  await withClaim(runtime, cpuKey, { signal }, async (work) => {
    if (!isDue()) return;
    await refuseForeignRecord(slot.recordFile);
    const names = (await readdir(runtime, { withFileTypes: true }))
      .filter((entry) => !entry.isDirectory() && !isRecord(entry.name))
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
