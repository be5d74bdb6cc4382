import { existsSync } from 'node:fs';
import { chmod, mkdir, rm, rmdir, stat } from 'node:fs/promises';
import { basename, join } from 'node:path';
import { codeOf, VramkitError } from '../errors';
import { GiB } from '../text/quantities';
import { FlatFolder } from './archive/flat-folder';
import { unpack } from './archive/unpack';
import { download } from './net/download';
import { requireTrusted } from './net/hosts';
import type { Settings } from './options';
import type { Archive, Build } from './pins';
import { withClaim } from './store/claim';
import { isDiskError } from './store/disk-error';
import { gatherLooseFiles } from './store/loose-files';
import { executableIn, recordOf, Slot } from './store/slot';
import type { BuildProgress } from './types';

const DEFAULT_CAP_BYTES = 4 * GiB;

/** The steps of installing one build under one root. */
export class Installer {
  readonly slot: Slot;
  readonly #build: Build;
  readonly #settings: Settings;
  readonly #capBytes: number;

  constructor(build: Build, settings: Settings) {
    this.slot = new Slot(settings.root, build.key);
    this.#build = build;
    this.#settings = settings;
    this.#capBytes = settings.maxUnpackedBytes ?? DEFAULT_CAP_BYTES;
  }

  /** Takes over what an older installer left, as this pin, so that a later change of pin replaces it. */
  async adoptOlder(): Promise<void> {
    const { slot } = this;
    await gatherLooseFiles(slot.key, this.#settings);
    const isDue = () => this.#executable() && !existsSync(slot.recordFile);
    if (!isDue()) return;
    await this.alone(async (work) => isDue() && slot.adopt(work, this.#build)).catch((error) => {
      // Under a read-only root it serves without a record.
      if (!isDiskError(error)) throw error;
    });
  }

  /** The executable, if what is installed is this pin, or an older installer's with no record. */
  async installed(): Promise<string | undefined> {
    const record = await this.slot.recordFor(this.#build);
    const executable = this.#executable();
    return record || !existsSync(this.slot.recordFile) ? executable : undefined;
  }

  /** Runs `steps` while no other installer works on this build. */
  alone<T>(steps: (work: string) => Promise<T>): Promise<T> {
    const { runtime, key } = this.slot;
    return withClaim(runtime, key, { signal: this.#settings.signal, onWait: () => this.report('wait') }, steps);
  }

  /** Downloads, unpacks and publishes the build, within `alone`. Resolves to its executable. */
  async install(work: string): Promise<string> {
    const { slot } = this;
    const { archives } = this.#build;
    for (const { url } of archives) requireTrusted(url, this.#settings.allowHosts);
    const staged = join(work, 'build');
    await mkdir(slot.downloads, { recursive: true });
    let resumable = true;
    try {
      for (const archive of archives) await this.#download(archive);
      resumable = false;
      const name = await this.#unpack(staged);
      await slot.replace(work, recordOf(this.#build), staged);
      return join(slot.folder, name);
    } catch (error) {
      if (this.#settings.signal?.aborted) resumable = true;
      else if (isDiskError(error) || codeOf(error) === 'BUILD_VERIFICATION') resumable = false;
      throw error;
    } finally {
      // rmdir takes only an empty folder. If our work folder is gone, the downloads are another installer's by now.
      const keep = resumable || !existsSync(work);
      await (keep ? rmdir(slot.downloads) : rm(slot.downloads, { recursive: true })).catch(() => {});
    }
  }

  report(phase: BuildProgress['phase'], details?: Partial<BuildProgress>): void {
    const { key } = this.slot;
    this.#settings.onProgress?.({ key, phase, asset: null, receivedBytes: null, totalBytes: null, ...details });
  }

  #executable(folder = this.slot.folder): string | undefined {
    return executableIn(folder, this.#settings.executable);
  }

  #fileOf({ sha256 }: Archive): string {
    return join(this.slot.downloads, `${sha256}.part`);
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
    const executable = this.#executable(staged);
    if (!executable) {
      const message = `the archives of ${key} hold no ${wanted} or ${wanted}.exe. The option "executable" names another`;
      throw new VramkitError('BUILD_UNAVAILABLE', message);
    }
    // A zip that was made on Windows has no run bits.
    const { mode } = await stat(executable);
    await chmod(executable, mode | ((mode & 0o444) >> 2));
    return basename(executable);
  }
}
