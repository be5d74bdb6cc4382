// The file in which a job's processes count their video memory. native/limit/count_file.h has its format.
import { closeSync, constants, fchmodSync, fstatSync, openSync, rmSync } from 'node:fs';
import { messageOf, VramkitError } from '../errors';
import { ADDON_REMEDY, native } from '../native';

export interface CardCount {
  /** The kernel driver's number for the card, which need not be NVML's index. */
  instance: number;
  /** What the job's living processes hold. */
  usedBytes: number;
  /** What is set against the limit: that, allocations under way, and the card's loss for each process. */
  chargedBytes: number;
  peakBytes: number;
  /** The least limit under which the job could have had its peak. */
  peakChargedBytes: number;
}

export interface Count {
  /** On each card. Null: the job is counted and not capped. */
  limitBytes: number | null;
  /** For a guarded job: the number of its holder's socket, and whether its last question there got no answer in time. */
  guard: { holder: number; silent: boolean } | null;
  /** The cards that the job has had memory on. */
  cards: CardCount[];
  /** How many allocations were refused, what the last asked for, and what the job held on that card then. */
  refused: { times: number; askedBytes: number; usedBytes: number } | null;
}

function addonWithCounts() {
  const { addon } = native();
  if (!addon?.readCount || !addon.setCountLimit || !addon.setCountGuard)
    throw new Error(`limits need Linux and the addon. ${ADDON_REMEDY}`);
  return { read: addon.readCount, setLimit: addon.setCountLimit, setGuard: addon.setCountGuard };
}

function readFrom(fd: number): Count | null {
  const raw = addonWithCounts().read(fd);
  if (!raw) return null;
  const { limitBytes, holder, holderSilent, cards, refusals, refusedBytes, usedAtRefusalBytes } = raw;
  return {
    limitBytes: limitBytes < 0 ? null : limitBytes,
    guard: holder === 0 ? null : { holder, silent: holderSilent },
    cards,
    refused: refusals > 0 ? { times: refusals, askedBytes: refusedBytes, usedBytes: usedAtRefusalBytes } : null,
  };
}

/** Any job's count, also another user's. Null if there is none that this version can read, or `uid` does not own it. */
export function readCount(path: string, uid?: number): Count | null {
  let fd: number | undefined;
  try {
    fd = openSync(path, constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK);
    const stats = fstatSync(fd);
    return stats.isFile() && (uid === undefined || stats.uid === uid) ? readFrom(fd) : null;
  } catch {
    return null;
  } finally {
    if (fd !== undefined) closeSync(fd);
  }
}

/** A count, as the holder of its job's lease has it. */
export class JobCount {
  readonly path: string;
  #fd: number | undefined;
  #last: Count;

  /** Makes the file, which must not exist. With `limitBytes` null the job is counted and not capped. */
  constructor(path: string, limitBytes: number | null) {
    this.path = path;
    this.#last = { limitBytes, guard: null, cards: [], refused: null };
    try {
      this.#fd = openSync(path, 'wx+');
      // Others may read it to credit the job with its memory. One who could write could crash the job.
      fchmodSync(this.#fd, 0o644);
      this.resize(limitBytes);
    } catch (cause) {
      this.remove();
      const remedy = 'Set VRAMKIT_STATE_DIR to a folder that can be written.';
      const message = `the job's count cannot be made at ${path}: ${messageOf(cause)}. ${remedy}`;
      throw new VramkitError('LIMIT_UNAVAILABLE', message, { cause });
    }
  }

  /** As it is now; once removed, as it was then. */
  read(): Count {
    if (this.#fd !== undefined) this.#last = readFrom(this.#fd) ?? this.#last;
    return this.#last;
  }

  /**
   * Changes the limit for every allocation from now on. What the job holds is not taken away: until `chargedBytes` in
   * the result is within a lower limit, the job is above it.
   */
  resize(limitBytes: number | null): Count {
    if (this.#fd !== undefined) addonWithCounts().setLimit(this.#fd, limitBytes ?? -1);
    return this.read();
  }

  /** Makes the job ask the socket that has the number `holder` before it takes more than `allowedBytes` on a card. */
  guard(holder: number, allowedBytes: number): void {
    if (this.#fd !== undefined) addonWithCounts().setGuard(this.#fd, holder, allowedBytes);
  }

  /** Processes that outlive this are still held, though new ones each by themselves. A second call does nothing. */
  remove(): void {
    const fd = this.#fd;
    if (fd === undefined) return;
    this.#last = (native().addon?.readCount && readFrom(fd)) || this.#last;
    this.#fd = undefined;
    closeSync(fd);
    rmSync(this.path, { force: true });
  }
}
