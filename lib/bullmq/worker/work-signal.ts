import { newestEventId } from '../store/events';
import type { Link } from '../store/link';
import { classMarker, wakeWorkers, workerMarker } from '../store/markers';

const BLOCK_S = 30;

/** Waits for work. A new job wakes one worker, not all, so its cost does not grow with the fleet. */
export class WorkSignal {
  /** The classes whose marker this worker took. Until it takes a job of theirs or hands it on, no other is woken. */
  readonly wokenFor = new Set<string>();
  readonly #link: Link;
  readonly #workerId: string;
  readonly #onSignal: () => void;
  readonly #onError: (error: unknown) => void;
  #clientTakesSeveralKeys: boolean | undefined;
  #lastEventId: string | undefined;
  #blocked: { classIds: string[]; interrupted: boolean } | undefined;

  constructor(link: Link, workerId: string, onSignal: () => void, onError: (error: unknown) => void) {
    this.#link = link;
    this.#workerId = workerId;
    this.#onSignal = onSignal;
    this.#onError = onError;
  }

  /** Signals once, when one of these classes has work or a class is new. It may signal for nothing. */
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
    try {
      if (this.#clientTakesSeveralKeys === undefined) this.#clientTakesSeveralKeys = await this.#trySeveralKeys();
      else if (this.#clientTakesSeveralKeys) await this.#awaitMarker(classIds);
      else await this.#awaitEvent();
      this.#onSignal();
    } catch (error) {
      this.#onError(error);
    } finally {
      this.#blocked = undefined;
    }
  }

  /** ioredis and node-redis block on several keys. BullMQ's wrappers for Valkey Glide and Bun take only one. */
  async #trySeveralKeys(): Promise<boolean> {
    const own = workerMarker(this.#link, this.#workerId);
    await wakeWorkers(this.#link, [this.#workerId]);
    if ((await this.#link.popAny([own, own], 1).catch(() => undefined)) === own) return true;
    // If the connection was at fault, this fails too, and the question stays open.
    await this.#link.popAny(own, 1);
    return false;
  }

  async #awaitMarker(classIds: string[]): Promise<void> {
    const keys = classIds.map((id) => classMarker(this.#link, id));
    const key = await this.#link.popAny([workerMarker(this.#link, this.#workerId), ...keys], BLOCK_S);
    const classId = classIds[keys.indexOf(key ?? '')];
    if (classId) this.wokenFor.add(classId);
  }

  /** All classes write to one stream of events, so one key is enough. But each event wakes every idle worker. */
  async #awaitEvent(): Promise<void> {
    if (this.#lastEventId !== undefined) await this.#link.awaitEventAfter(this.#lastEventId, BLOCK_S);
    this.#lastEventId = await newestEventId(this.#link);
  }
}
