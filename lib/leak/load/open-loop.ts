// Requests leave on schedule however slowly they are answered. A loop that waited for answers would ease off just when
// the server begins to suffer.
import { setImmediate } from 'node:timers/promises';
import type { Load } from '../options';
import { pauseUntil, withDeadline } from '../waiting';
import { causeOf } from './failure';
import { Tally } from './tally';

/** How long after the end of the load a request that is late may still leave. */
const OVERRUN_MS = 2000;

interface Pace {
  durationMs: number;
  rpm: number;
  maxInFlight: number;
  requestTimeoutMs: number;
}

export class OpenLoop {
  readonly tally = new Tally();
  readonly #inFlight = new Set<Promise<void>>();

  /** `onOutcome` hears each request's cause of failure, or null for one that passed. */
  constructor(
    private readonly load: Load,
    private readonly pace: Pace,
    private readonly signal: AbortSignal,
    private readonly onOutcome: (cause: string | null) => void,
  ) {}

  /** Sends for the whole duration. Each time is reckoned from the start, so a late timer delays no later request. */
  async send(): Promise<void> {
    const { durationMs, rpm, maxInFlight } = this.pace;
    const startMs = performance.now();
    for (let index = 0; (index * 60_000) / rpm < durationMs; index++) {
      const dueMs = startMs + (index * 60_000) / rpm;
      if (dueMs > performance.now()) await pauseUntil(dueMs, this.signal);
      if (this.signal.aborted) return;
      if (this.#inFlight.size >= maxInFlight || performance.now() > startMs + durationMs + OVERRUN_MS) {
        this.tally.dropped += 1;
        continue;
      }
      const request = this.#call(index).finally(() => this.#inFlight.delete(request));
      this.#inFlight.add(request);
      // A load that blocks for longer than its interval is never early, and would keep the readings from being taken.
      if (performance.now() - dueMs > 60_000 / rpm) await setImmediate();
    }
    await pauseUntil(startMs + durationMs, this.signal);
  }

  async drain(): Promise<void> {
    await Promise.all(this.#inFlight);
  }

  async #call(index: number): Promise<void> {
    const startMs = performance.now();
    this.tally.sent += 1;
    try {
      await withDeadline(this.pace.requestTimeoutMs, this.signal, async (signal) => {
        await readAnswer(await this.load({ index, signal }));
      });
      this.tally.pass(performance.now() - startMs);
      this.onOutcome(null);
    } catch (error) {
      // A request that we cut off says nothing about the server.
      if (this.signal.aborted) return;
      this.tally.fail(causeOf(error));
      this.onOutcome(causeOf(error));
    }
  }
}

/** `fetch` resolves on a 500 too, and a test of a server that only fails must not pass. */
async function readAnswer(answer: unknown): Promise<void> {
  if (!(answer instanceof Response)) return;
  if (answer.body && !answer.bodyUsed && !answer.body.locked) await answer.body.pipeTo(new WritableStream());
  if (!answer.ok) throw new Error(`HTTP ${answer.status}`);
}
