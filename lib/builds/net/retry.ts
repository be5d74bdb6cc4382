import { setTimeout as sleep } from 'node:timers/promises';
import { VramkitError } from '../../errors';

const FIRST_DELAY_MS = 300;
/** The longest wait between tries, whether ours or a server's wish. */
export const LONGEST_DELAY_MS = 30_000;

/** A failure that another try may not meet. */
export class TransientError extends Error {
  /** The wait that the server asked for. */
  readonly waitMs: number;
  /** The system's code, such as `ECONNREFUSED`. Its error is not kept, as it may quote a signed URL. */
  readonly code: string | undefined;

  constructor(message: string, { code, waitMs = 0 }: { code?: string; waitMs?: number } = {}) {
    super(message);
    this.code = code;
    this.waitMs = waitMs;
  }
}

/** Repeats `attempt` with back-off while it throws `TransientError`. Each rise in `progress()` starts the count again. */
export async function withRetries<T>(
  what: string,
  { retries = 3, signal }: { retries?: number; signal?: AbortSignal },
  attempt: () => Promise<T>,
  progress = () => 0,
): Promise<T> {
  for (let failures = 0, furthest = 0; ; failures++) {
    try {
      return await attempt();
    } catch (error) {
      signal?.throwIfAborted();
      if (!(error instanceof TransientError)) throw error;
      if (progress() > furthest) [failures, furthest] = [0, progress()];
      if (failures >= retries) {
        const remedy = 'Check the network and any proxy (HTTPS_PROXY, HTTP_PROXY), then try again';
        const message = `could not fetch ${what}: ${error.message}. ${remedy}`;
        throw new VramkitError('BUILD_UNAVAILABLE', message, { cause: error });
      }
      const backOffMs = Math.min(FIRST_DELAY_MS * 2 ** failures, LONGEST_DELAY_MS);
      await sleep(Math.max(backOffMs, error.waitMs), undefined, { signal }).catch(() => signal?.throwIfAborted());
    }
  }
}
