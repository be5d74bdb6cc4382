import type { Link } from '../store/link';
import { classMarker, wakeWorkers, workerMarker } from '../store/markers';

const BLOCK_S = 30;

/** Waits for work. A new job wakes one worker, not all, so its cost does not grow with the fleet. */
export class Bell {
  /** The classes whose marker this worker took. Until it takes a job of theirs or hands it on, no other is woken. */
  readonly rung = new Set<string>();
  readonly #link: Link;
  readonly #workerId: string;
  readonly #onRing: () => void;
  readonly #onError: (error: unknown) => void;
  #blocked: { classIds: string[]; interrupted: boolean } | undefined;

  constructor(link: Link, workerId: string, onRing: () => void, onError: (error: unknown) => void) {
    this.#link = link;
    this.#workerId = workerId;
    this.#onRing = onRing;
    this.#onError = onError;
  }

  /** Rings once, when one of these classes has work or a class is new. It may ring for nothing. */
  listen(classIds: string[]): void {
    const blocked = this.#blocked;
    if (!blocked) void this.#block(classIds);
    else if (!blocked.interrupted && classIds.some((id) => !blocked.classIds.includes(id))) {
      blocked.interrupted = true;
      wakeWorkers(this.#link, [this.#workerId]).catch(this.#onError);
    }
  }

  async #block(classIds: string[]): Promise<void> {
    this.#blocked = { classIds, interrupted: false };
    const keys = classIds.map((id) => classMarker(this.#link, id));
    try {
      const key = await this.#link.popAny([workerMarker(this.#link, this.#workerId), ...keys], BLOCK_S);
      const classId = classIds[keys.indexOf(key ?? '')];
      if (classId) this.rung.add(classId);
      this.#onRing();
    } catch (error) {
      this.#onError(error);
    } finally {
      this.#blocked = undefined;
    }
  }
}
