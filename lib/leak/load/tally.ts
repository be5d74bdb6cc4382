import { createHistogram } from 'node:perf_hooks';
import type { RequestReport } from '../types';

const MOST_CAUSES = 100;
const REPORTED_CAUSES = 5;

/** Counts requests in the same small space however long the run. Latencies keep three significant digits. */
export class Tally {
  sent = 0;
  dropped = 0;
  #failed = 0;
  readonly #microseconds = createHistogram();
  readonly #causes = new Map<string, number>();

  pass(latencyMs: number): void {
    this.#microseconds.record(Math.max(1, Math.round(latencyMs * 1000)));
  }

  fail(cause: string): void {
    const key = this.#causes.has(cause) || this.#causes.size < MOST_CAUSES ? cause : 'other errors';
    this.#failed += 1;
    this.#causes.set(key, (this.#causes.get(key) ?? 0) + 1);
  }

  report(): RequestReport {
    const times = this.#microseconds;
    const ms = (microseconds: number) => Math.round(microseconds) / 1000;
    const percentile = (rank: number) => ms(times.percentile(rank));
    const failures = Array.from(this.#causes, ([cause, count]) => ({ cause, count }));
    return {
      sent: this.sent,
      passed: times.count,
      failed: this.#failed,
      dropped: this.dropped,
      latency:
        times.count === 0
          ? null
          : { meanMs: ms(times.mean), p50Ms: percentile(50), p95Ms: percentile(95), maxMs: ms(times.max) },
      failures: failures.sort((a, b) => b.count - a.count).slice(0, REPORTED_CAUSES),
    };
  }
}
