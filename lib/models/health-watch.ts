// Notices a server that lives on, but no longer works.
import type { Clock } from '../process/index';
import type { HealthFailure } from './load/instance';

const CHECK_EVERY_MS = 5000;
const FAILURES_IN_A_ROW = 3;

interface Watched {
  checkHealth(): Promise<HealthFailure | null>;
  /** It has work in hand, and the last call to end did not fail. */
  isWorking(): boolean;
  isLoaded(): boolean;
}

/**
 * Resolves with the last failure once several checks in a row have failed, or with null once the server is unloaded.
 * Many servers answer nothing while they compute, so silence counts only while the server is not working.
 */
export async function awaitUnhealthy(server: Watched, clock: Clock): Promise<string | null> {
  for (let failures = 0; ; ) {
    await clock.sleep(CHECK_EVERY_MS, { ref: false });
    if (!server.isLoaded()) return null;
    const wasWorking = server.isWorking();
    const failure = await server.checkHealth();
    if (failure?.isSilent && (wasWorking || server.isWorking())) continue;
    failures = failure ? failures + 1 : 0;
    if (failure && failures >= FAILURES_IN_A_ROW) return server.isLoaded() ? failure.message : null;
  }
}
