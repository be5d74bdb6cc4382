import { existsSync } from 'node:fs';
import { chmod, mkdir, rm, rmdir, stat } from 'node:fs/promises';
import { basename, join } from 'node:path';
import { codeOf, emitWarning, VramkitError } from '../errors';
import { printable } from '../text/printable';
import { GiB } from '../text/quantities';
import { FlatFolder } from './archive/flat-folder';
import { unpack } from './archive/unpack';
import { download } from './net/download';
import { requireTrusted } from './net/hosts';
import type { Settings } from './options';
import type { Archive, Build } from './pins';
import { withClaim } from './store/claim';
import { isDiskError } from './store/disk-error';
import { gatherLooseFiles, looseExecutable } from './store/loose-files';
import { clearOldFolder, unclearedOldFolders } from './store/old-folders';
import { type Failure, isPinOf, recordOf, refuseForeignRecord } from './store/record';
import { executableIn, Slot } from './store/slot';
import { flushUnpacked, listUnpacked } from './store/unpacked-files';
import type { BuildProgress } from './types';

const DEFAULT_CAP_BYTES = 4 * GiB;

/** A build that is on disk. */
export interface Present {
  executable: string;
  /** It was unpacked for this pin, left by an older installer and stands in for this pin, or belongs to another pin. */
  origin: 'this-pin' | 'older-installer' | 'other-pin';
  /** Null where its release is unknown. */
  tag: string | null;
}

/** The steps of installing one build under one root. */
export class Installer {
  /** Where the build is used from. */
  readonly slot: Slot;
  /** Where a new build waits until it has passed its check. */
  readonly trial: Slot;
  /** Outlives an installer, so that the next can resume. */
  readonly #downloads: string;
  readonly #build: Build;
  readonly #settings: Settings;
  readonly #capBytes: number;

  constructor(build: Build, settings: Settings) {
    this.slot = new Slot(settings.root, build.key);
    this.trial = new Slot(settings.root, `${build.key}.new`);
    this.#downloads = join(settings.root, `download-${build.key}`);
    this.#build = build;
    this.#settings = settings;
    this.#capBytes = settings.maxUnpackedBytes ?? DEFAULT_CAP_BYTES;
  }

  /** Gives an older installer's files a record, so that a change of pin replaces them, and tidies up after a kill. */
  async prepare(): Promise<void> {
    const { slot } = this;
    await gatherLooseFiles(this.#build.key, this.#settings);
    const lacksRecord = () => executableIn(slot.folder, this.#settings.executable) && !existsSync(slot.recordFile);
    if (!lacksRecord() && unclearedOldFolders(slot.folder).length === 0) return;
    const adopted = { ...recordOf(this.#build), tag: null, adopted: true };
    await this.alone(async (work) => lacksRecord() && slot.writeRecord(work, adopted)).catch((error) => {
      // Under a read-only root the files serve without a record.
      if (!isDiskError(error)) throw error;
    });
  }

  /** The build that a slot holds, from whichever pin. */
  async find(slot = this.slot): Promise<Present | undefined> {
    const record = await slot.record();
    const executable = executableIn(slot.folder, this.#settings.executable);
    if (!executable) return undefined;
    if (!existsSync(slot.recordFile)) return { executable, origin: 'older-installer', tag: null };
    const tag = record && !record.adopted ? record.tag : null;
    if (!record || !isPinOf(record.sha256, this.#build)) return { executable, origin: 'other-pin', tag };
    return { executable, origin: record.adopted ? 'older-installer' : 'this-pin', tag };
  }

  /** The build that a slot holds, if it counts as this pin. */
  async installed(slot = this.slot): Promise<Present | undefined> {
    const present = await this.find(slot);
    return present?.origin === 'other-pin' ? undefined : present;
  }

  /** An older installer's files that `prepare` would make this build. */
  loose(): Present | undefined {
    const executable = looseExecutable(this.#build.key, this.#settings);
    return executable ? { executable, origin: 'older-installer', tag: null } : undefined;
  }

  /** Runs `steps` while no other installer works on this build, and then clears out the folders that were replaced. */
  alone<T>(steps: (work: string) => Promise<T>): Promise<T> {
    const waiting = { signal: this.#settings.signal, onWait: () => this.report('wait') };
    return withClaim(this.slot.runtime, this.#build.key, waiting, async (work) => {
      for (const { recordFile } of [this.slot, this.trial]) await refuseForeignRecord(recordFile);
      const result = await steps(work);
      // If our work folder is gone, the old folders are another installer's by now.
      if (existsSync(work)) await this.#clearOldFolders();
      return result;
    });
  }

  /** Downloads the build and unpacks it into a slot, within `alone`. Resolves to its executable. */
  async install(work: string, slot: Slot): Promise<string> {
    const { archives } = this.#build;
    for (const { url } of archives) requireTrusted(url, this.#settings.allowHosts);
    const staged = join(work, 'build');
    await mkdir(this.#downloads, { recursive: true });
    let resumable = true;
    try {
      for (const archive of archives) await this.#download(archive);
      resumable = false;
      const name = await this.#unpack(staged);
      const record = { ...recordOf(this.#build), files: await listUnpacked(staged) };
      await this.trial.replace(work);
      await slot.replace(work, { folder: staged, record });
      return join(slot.folder, name);
    } catch (error) {
      if (this.#settings.signal?.aborted) resumable = true;
      else if (isDiskError(error) || codeOf(error) === 'BUILD_VERIFICATION') resumable = false;
      throw error;
    } finally {
      // rmdir takes only an empty folder. If our work folder is gone, the downloads are another installer's by now.
      const keep = resumable || !existsSync(work);
      await (keep ? rmdir(this.#downloads) : rm(this.#downloads, { recursive: true })).catch(() => {});
    }
  }

  /** The executable of this pin in the trial slot, where an earlier call may have left it. */
  async onTrial(): Promise<string | undefined> {
    return this.#settings.reinstall ? undefined : (await this.installed(this.trial))?.executable;
  }

  /** Puts the build on trial in the place of the installed one. Resolves to the new path of its executable. */
  async promote(work: string, executable: string): Promise<string> {
    await this.slot.takeFrom(work, this.trial);
    return join(this.slot.folder, basename(executable));
  }

  /** How this pin failed its last check. */
  async failure(): Promise<Failure | undefined> {
    const record = await this.slot.record();
    return record?.failure && isPinOf(record.failure.sha256 ?? record.sha256, this.#build) ? record.failure : undefined;
  }

  /** Records that this pin failed. The rest of the record goes on describing the installed build, if there is one. */
  async noteFailure(work: string, failure: Failure): Promise<void> {
    const own = recordOf(this.#build);
    const unknown = { ...own, tag: null, sha256: [] };
    const record = existsSync(this.slot.folder) ? ((await this.slot.record()) ?? unknown) : own;
    await this.slot.writeRecord(work, { ...record, failure: { ...failure, sha256: own.sha256 } });
  }

  report(phase: BuildProgress['phase'], details?: Partial<BuildProgress>): void {
    const { key } = this.#build;
    this.#settings.onProgress?.({ key, phase, asset: null, receivedBytes: null, totalBytes: null, ...details });
  }

  async #clearOldFolders(): Promise<void> {
    const { onWarning = emitWarning } = this.#settings;
    for (const { folder } of [this.slot, this.trial]) {
      for (const old of unclearedOldFolders(folder)) {
        if (!(await clearOldFolder(old, folder))) continue;
        const message =
          `the old folder of ${this.#build.key} may hold files of yours, so it is kept as ${old}. ` +
          'Delete it when you no longer need it';
        onWarning({ code: 'BUILD_KEPT_ASIDE', message: printable(message) });
      }
    }
  }

  #fileOf({ sha256 }: Archive): string {
    return join(this.#downloads, `${sha256}.part`);
  }

  async #download(archive: Archive): Promise<void> {
    const onBytes = (receivedBytes: number, totalBytes: number | null) =>
      this.report('download', { asset: archive.asset, receivedBytes, totalBytes });
    await download({ ...archive, file: this.#fileOf(archive), maxBytes: this.#capBytes, onBytes }, this.#settings);
  }

  /** Resolves to the name of the executable. */
  async #unpack(staged: string): Promise<string> {
    const { key, archives } = this.#build;
    const { signal, executable: wanted = 'llama-server' } = this.#settings;
    await mkdir(staged);
    const folder = new FlatFolder(staged, this.#capBytes);
    for (const archive of archives) {
      const file = this.#fileOf(archive);
      const { size } = await stat(file);
      this.report('unpack', { asset: archive.asset, receivedBytes: size, totalBytes: size });
      await unpack(file, archive.asset, folder, signal);
    }
    await folder.finish();
    const executable = executableIn(staged, wanted);
    if (!executable) {
      const message = `the archives of ${key} hold no ${wanted} or ${wanted}.exe. The option "executable" names another`;
      throw new VramkitError('BUILD_UNAVAILABLE', message);
    }
    // A zip that was made on Windows has no run bits.
    const { mode } = await stat(executable);
    await chmod(executable, mode | ((mode & 0o444) >> 2));
    await flushUnpacked(staged);
    return basename(executable);
  }
}
