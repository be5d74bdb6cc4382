import type { Warning } from '../errors';
import type { Size } from '../options/size';
import type { Probe } from '../probe/types';

/** One zip or tar.gz of a build. */
export interface ArchivePin {
  /** Its name in messages. Default: the end of `url`. */
  asset?: string;
  url: string;
  sha256: string;
  bytes?: number;
}

/** One build: the fields of its only archive, or a list of `archives`. */
export interface BuildPin extends Partial<ArchivePin> {
  tag?: string;
  /** `cuda`, `vulkan`, or another, which is never chosen. Default: what the key's suffix says. */
  accelerator?: string;
  /** The oldest CUDA that the driver may report: 12040 is 12.4. Default: any. */
  requires_cuda?: number;
  /** What it was compiled for, as in CMAKE_CUDA_ARCHITECTURES: `86-real` is machine code, and `80-virtual` is PTX. */
  cuda_architectures?: readonly string[];
  /** Takes the place of `requires_cuda` for a card that the build has machine code for. */
  machine_code_requires_cuda?: number;
  archives?: readonly ArchivePin[];
}

/** What a pins file holds. A key is a platform's (`linux-x64`), alone for the CPU build or with a suffix. */
export interface Pins {
  builds: Record<string, BuildPin>;
}

/** As the global `fetch`. It is asked not to follow redirects, so that each can be checked. */
export type Fetch = (
  url: string,
  init: { headers: Record<string, string>; redirect: 'manual'; signal: AbortSignal },
) => Response | Promise<Response>;

export interface BuildProgress {
  key: string;
  /** `wait`: another installer is at work on this build. `check`: it is being launched. */
  phase: 'wait' | 'download' | 'unpack' | 'check';
  /** The archive being downloaded or unpacked. */
  asset: string | null;
  /** How much of that archive is on disk. */
  receivedBytes: number | null;
  totalBytes: number | null;
}

export interface InstalledBuild {
  key: string;
  /** An absolute path. */
  executable: string;
}

export interface BestBuild extends InstalledBuild {
  /** The builds that rank higher, and why each is not used. It has `key` itself if an earlier pin's build is used. */
  skipped: { key: string; reason: string }[];
}

export interface PreferredOptions {
  /** The path of a pins file, or what it holds. */
  pins: string | URL | Pins;
  /** Such as `linux-x64`, or a platform key of your own. Default: this machine's. */
  platform?: string;
  /** Called only if a GPU build is pinned. Default: this machine's driver. */
  probe?: Probe;
  signal?: AbortSignal;
  /**
   * Hears `BUILD_SKIPPED`; `CARD_UNSUPPORTED` if the chosen build runs on only some of the cards; `AMBIGUOUS_INDICES` if
   * CUDA may number them differently; `BUILD_RELEASE_UNKNOWN` and `BUILD_OUTDATED` if the build is not known to be the
   * pinned one; `BUILD_KEPT_ASIDE` if a replaced folder was not deleted; and `SIMULATED`. Default: `process.emitWarning`.
   */
  onWarning?: (warning: Warning) => void;
}

export interface FindOptions {
  /** Builds lie in `<root>/runtime/<key>/`. */
  root: string;
  key: string;
  /** The program's file name, with or without `.exe`. Default: `llama-server`. */
  executable?: string;
}

export interface InstallOptions extends FindOptions, Pick<PreferredOptions, 'pins' | 'signal' | 'onWarning'> {
  /** Default: one that honours `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY`. */
  fetch?: Fetch;
  /** Mirrors to trust besides GitHub: `mirror.example.com`, or `http://cache:8080` for one without https. */
  allowHosts?: readonly string[];
  /** Further tries after a failure that may pass. A try that gets further starts the count again. Default: 3. */
  retries?: number;
  /** How long a server may send nothing. Default: 30000. */
  stallTimeoutMs?: number;
  /** The most that one build may unpack to. Default: 4 GiB. */
  maxUnpackedBytes?: Size;
  /** Download the pinned build even if it is installed, or an older installer's files stand in for it. Default: false. */
  reinstall?: boolean;
  onProgress?: (progress: BuildProgress) => void;
}

export interface EnsureOptions extends PreferredOptions, Omit<InstallOptions, 'key'> {
  /**
   * Whether a build works, in place of the default check. What it throws becomes the reason. A build that is to replace
   * another is checked in `<root>/runtime/<key>.new/`, before it moves.
   */
  verify?: (executable: string) => boolean | Promise<boolean>;
  /** How long each launch of the default check may take. Default: 60000. */
  launchTimeoutMs?: number;
  /** Download again the builds that failed to start. Default: false. */
  retryFailed?: boolean;
}
