import { emitWarning, VramkitError } from '../errors';
import { Installer, type Present } from './installer';
import { hostPlatform } from './keys';
import { checkFindOptions, checkInstallOptions, type Settings } from './options';
import { originWarnings } from './origin';
import { type Build, loadPins } from './pins';
import { notPinned } from './preferred';
import { onDiskAt } from './store/disk-error';
import { gatherLooseFiles } from './store/loose-files';
import { executableIn, Slot } from './store/slot';
import type { FindOptions, InstalledBuild, InstallOptions } from './types';
import { problemWith } from './verify';

/** The build that is installed under a key, from whichever pin, or null. Needs no network and starts nothing. */
export async function findInstalled(options: FindOptions): Promise<InstalledBuild | null> {
  const settings = checkFindOptions(options, 'findInstalled');
  const { root, key, signal } = settings;
  await onDiskAt(root, signal, () => gatherLooseFiles(key, settings));
  const executable = executableIn(new Slot(root, key).folder, settings.executable);
  return executable ? { key, executable } : null;
}

/** Installs the pin, within `alone`. If the installed build works on this machine, the new one has to work too. */
async function installPin(installer: Installer, work: string, build: Build, settings: Settings): Promise<Present> {
  const { platform = hostPlatform() } = settings;
  const problemOf = (executable: string) => {
    installer.report('check');
    return problemWith(executable, build, settings);
  };
  const pinned = { origin: 'this-pin', tag: build.tag } as const;
  const earlier = await installer.find();
  const isForThisMachine = (build.platform ?? platform) === platform;
  if (!earlier || !isForThisMachine || (await problemOf(earlier.executable)) !== null) {
    return { ...pinned, executable: await installer.install(work, installer.slot) };
  }
  const executable = (await installer.onTrial()) ?? (await installer.install(work, installer.trial));
  const problem = await problemOf(executable);
  if (problem === null) return { ...pinned, executable: await installer.promote(work, executable) };
  const message = `the installed ${build.key} works and stays, because the pinned one fails its check: ${problem}`;
  throw new VramkitError('BUILD_UNAVAILABLE', `${message}. To install it anyway, move ${installer.slot.folder} away`);
}

/**
 * Installs any pinned build, unless that pin is installed already. It launches builds only to make sure that one that
 * works on this machine is not replaced by one that does not.
 */
export async function installBuild(options: InstallOptions): Promise<InstalledBuild> {
  const settings = checkInstallOptions(options, 'installBuild');
  const { root, key, signal, reinstall, onWarning = emitWarning } = settings;
  const pinned = await loadPins(settings.pins, settings.platform);
  const build = pinned.find((candidate) => candidate.key === key);
  if (!build) throw notPinned(key, pinned);
  const installer = new Installer(build, settings);
  const installed = async () => (reinstall ? undefined : installer.installed());
  const present = await onDiskAt(root, signal, async () => {
    await installer.prepare();
    const install = async (work: string) => (await installed()) ?? installPin(installer, work, build, settings);
    return (await installed()) ?? installer.alone(install);
  });
  for (const warning of originWarnings(build, present)) onWarning(warning);
  return { key, executable: present.executable };
}
