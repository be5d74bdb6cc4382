import { existsSync } from 'node:fs';
import { chmod, mkdtemp, realpath, rename, rm, stat, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { VramkitError } from '../../errors';
import { platformOf } from '../keys';
import { download } from '../net/download';
import { requireTrusted } from '../net/hosts';
import { PINS_VERSION, readPinsDocument } from '../pins';
import { onDiskAt } from '../store/disk-error';
import type { ArchivePin, BuildPin, BuildProgress } from '../types';
import { type Api, type Asset, findRelease } from './api';
import { cudaFields } from './cuda-targets';
import { planBuilds } from './plan';

interface PinOptions extends Api {
  /** Written whole or not at all. */
  file: string;
  /** Default: the latest release. */
  tag?: string;
  /** Default: all. */
  platforms?: readonly string[];
  /** Download and hash an asset that has no digest; otherwise refuse. Default: true. */
  download?: boolean;
  onProgress?: (progress: BuildProgress) => void;
}

interface Pinned {
  tag: string;
  keys: string[];
  /** The entries that the file had, and that were not written. They may be of another release. */
  kept: { key: string; tag: string | undefined }[];
  leftOut: { key: string; reason: string }[];
}

async function pinAsset(key: string, found: Asset, work: string, options: PinOptions): Promise<ArchivePin> {
  const { name: asset, browser_download_url: url, size: bytes, digest } = found;
  const given = /^sha256:([\da-f]{64})$/i.exec(digest ?? '')?.[1]?.toLowerCase();
  if (given) return { asset, url, sha256: given, bytes };
  if (options.download === false) {
    const message = `GitHub gives no SHA-256 digest for ${asset}. Leave out --no-download to have it fetched and hashed`;
    throw new VramkitError('BUILD_UNAVAILABLE', message);
  }
  const file = join(work, 'asset');
  const onBytes = (receivedBytes: number) =>
    options.onProgress?.({ key, phase: 'download', asset, receivedBytes, totalBytes: bytes });
  const sha256 = await download({ asset, url, bytes, sha256: null, file, maxBytes: bytes, onBytes }, options);
  await rm(file);
  return { asset, url, sha256, bytes };
}

async function pinBuilds(work: string, options: PinOptions) {
  const release = await findRelease(options.tag, options);
  const tag = release.tag_name;
  const plan = planBuilds(release);
  const { platforms } = options;
  const wanted = ({ key }: { key: string }) => platforms?.some((platform) => platform === platformOf(key)) ?? true;
  const planned = plan.builds.filter(wanted);
  const lacking = platforms?.find((platform) => !planned.some(({ key }) => platformOf(key) === platform));
  if (lacking || planned.length === 0) {
    const offered = plan.builds.map(({ key }) => key).join(', ') || 'none; a new release takes some minutes to fill';
    const message = `release ${tag} has no build for ${lacking ?? 'any platform'}. It has: ${offered}`;
    throw new VramkitError('BUILD_UNAVAILABLE', message);
  }
  for (const asset of planned.flatMap(({ assets }) => assets)) {
    requireTrusted(asset.browser_download_url, options.allowHosts);
  }

  const builds: Record<string, BuildPin> = {};
  for (const { key, accelerator, requiresCuda, assets } of planned) {
    const archives: ArchivePin[] = [];
    for (const asset of assets) archives.push(await pinAsset(key, asset, work, options));
    const cuda = requiresCuda === undefined ? {} : cudaFields(tag, requiresCuda);
    builds[key] = { tag, accelerator, ...cuda, ...(archives[1] ? { archives } : archives[0]) };
  }
  return { tag, builds, leftOut: plan.leftOut.filter(wanted) };
}

/** Puts these entries into the file, and keeps all else that it holds. Resolves to the other entries. */
async function writePins(file: string, builds: Record<string, BuildPin>, work: string): Promise<Pinned['kept']> {
  const earlier = await readPinsDocument(file);
  const document = { format_version: PINS_VERSION, ...earlier, builds: { ...earlier.builds, ...builds } };
  const draft = join(work, 'pins.json');
  await writeFile(draft, `${JSON.stringify(document, null, 2)}\n`);
  // A file with a mirror's token in it may have been made private.
  if (existsSync(file)) await chmod(draft, (await stat(file)).mode);
  await rename(draft, file);
  const others = Object.entries(earlier.builds).filter(([key]) => !Object.hasOwn(builds, key));
  return others.map(([key, pin]) => ({ key, tag: (pin as BuildPin | null)?.tag }));
}

/** Pins the builds of one release of llama.cpp. Every digest is GitHub's, or that of the bytes it served. */
export function pinRelease(options: PinOptions): Promise<Pinned> {
  return onDiskAt(options.file, options.signal, async () => {
    const file = existsSync(options.file) ? await realpath(options.file) : options.file;
    // These two come first, so that a file that cannot be read or written costs no download.
    await readPinsDocument(file);
    const work = await mkdtemp(`${file}.`);
    try {
      const { tag, builds, leftOut } = await pinBuilds(work, options);
      return { tag, keys: Object.keys(builds), kept: await writePins(file, builds, work), leftOut };
    } finally {
      await rm(work, { recursive: true, force: true });
    }
  });
}
