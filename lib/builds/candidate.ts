import { existsSync } from 'node:fs';
import { printable } from '../text/printable';
import { Installer, type Present } from './installer';
import { lacksLibrary } from './launch';
import type { MeasuredMachine } from './machine';
import type { Settings } from './options';
import type { Build } from './pins';
import { problemWith } from './verify';

/** A build that works, or why there is none. */
export type Outcome = Present | { reason: string };

const RETRY = 'retryFailed (--retry-failed) downloads it again';
const RECHECK = 'once the library is installed, the next install uses this build without a new download';

/** One build that suits the machine, and the ways to get it working. A step that reaches no verdict rejects. */
export class Candidate {
  readonly #build: Build;
  readonly #settings: Settings;
  readonly #installer: Installer;
  /** The driver that a failure is held against. No driver bears on a CPU build. */
  readonly #driver: string;

  constructor(build: Build, machine: MeasuredMachine, settings: Settings) {
    this.#build = build;
    this.#settings = settings;
    this.#installer = new Installer(build, settings);
    this.#driver = build.accelerator === 'cpu' ? '' : machine.driver;
  }

  /** Why this pin failed to start, if it did so under the present driver. */
  async pastFailure(): Promise<string | null> {
    const failure = await this.#installer.failure();
    if (failure?.driver !== this.#driver) return null;
    return `it failed before: ${printable(failure.reason)}; ${(await this.#installer.onTrial()) ? RECHECK : RETRY}`;
  }

  /** Checks the pinned build, after installing it if need be. */
  async tryPinned({ mayDownload }: { mayDownload: boolean }): Promise<Outcome> {
    const installer = this.#installer;
    const { retryFailed, reinstall } = this.#settings;
    await installer.prepare();
    const present = reinstall ? undefined : await installer.installed();
    if (present) {
      const outcome = await this.#check(present);
      if ('executable' in outcome || !mayDownload) return outcome;
      // It stays: a server may be running from it, and the fault may pass. Only files of unknown origin make way.
      if (!retryFailed && present.origin === 'this-pin') return { reason: `${outcome.reason}; ${RETRY}` };
    }
    const before = await this.#reasonToSkip(mayDownload);
    if (before) return { reason: before };

    return installer.alone(async (work) => {
      // While we waited, another installer may have done the work.
      const meanwhile = await this.#reasonToSkip(mayDownload);
      if (meanwhile) return { reason: meanwhile };
      const theirs = present || reinstall ? undefined : await installer.installed();
      return theirs ? this.#check(theirs) : this.#tryNew(work);
    });
  }

  /** Checks the build that the pinned one was to replace. */
  async tryEarlier(): Promise<Outcome> {
    const earlier = await this.#installer.find();
    const isUnchecked = earlier?.origin === 'other-pin' || this.#settings.reinstall;
    return earlier && isUnchecked ? this.#check(earlier) : { reason: 'no earlier build is installed' };
  }

  /** Why no new copy of the build is to be checked, or null. A copy that is on trial is always checked again. */
  async #reasonToSkip(mayDownload: boolean): Promise<string | null> {
    const { retryFailed, reinstall } = this.#settings;
    if (await this.#installer.onTrial()) return null;
    if (!mayDownload) return 'it is not installed';
    return retryFailed || reinstall ? null : this.pastFailure();
  }

  /** Checks a new copy of the build. Where it would replace another build, it does so only once it has passed. */
  async #tryNew(work: string): Promise<Outcome> {
    const installer = this.#installer;
    const { slot, trial } = installer;
    const waiting = await installer.onTrial();
    const place = waiting || existsSync(slot.folder) ? trial : slot;
    const executable = waiting ?? (await installer.install(work, place));
    const outcome = await this.#check({ executable, origin: 'this-pin', tag: this.#build.tag });
    if ('executable' in outcome) {
      return place === slot ? outcome : { ...outcome, executable: await installer.promote(work, executable) };
    }
    const { reason } = outcome;
    if (!lacksLibrary(reason)) await place.replace(work);
    else if (place === slot) await trial.takeFrom(work, slot);
    await installer.noteFailure(work, { driver: this.#driver, reason });
    return { reason: lacksLibrary(reason) ? `${reason}; ${RECHECK}` : reason };
  }

  async #check(present: Present): Promise<Outcome> {
    this.#installer.report('check');
    const reason = await problemWith(present.executable, this.#build, this.#settings);
    return reason === null ? present : { reason };
  }
}
