import { Installer } from './installer';
import { checkFindOptions, checkInstallOptions } from './options';
import { loadPins } from './pins';
import { notPinned } from './preferred';
import { onDiskAt } from './store/disk-error';
import { gatherLooseFiles } from './store/loose-files';
import { executableIn, Slot } from './store/slot';
import type { FindOptions, InstalledBuild, InstallOptions } from './types';

/** The build that is installed under a key, from whichever pin, or null. Needs no network and starts nothing. */
export async function findInstalled(options: FindOptions): Promise<InstalledBuild | null> {
  const settings = checkFindOptions(options, 'findInstalled');
  const { root, key, signal } = settings;
  await onDiskAt(root, signal, () => gatherLooseFiles(key, settings));
  const executable = executableIn(new Slot(root, key).folder, settings.executable);
  return executable ? { key, executable } : null;
}

/** Installs any pinned build, unless that pin is installed already. It does not start the build. */
export async function installBuild(options: InstallOptions): Promise<InstalledBuild> {
  const settings = checkInstallOptions(options, 'installBuild');
  const { root, key, signal } = settings;
  const pinned = await loadPins(settings.pins, settings.platform);
  const build = pinned.find((candidate) => candidate.key === key);
  if (!build) throw notPinned(key, pinned);
  const installer = new Installer(build, settings);
  return onDiskAt(root, signal, async () => {
    await installer.adoptOlder();
    const executable =
      (await installer.installed()) ??
      (await installer.alone(async (work) => (await installer.installed()) ?? installer.install(work)));
    return { key, executable };
  });
}
