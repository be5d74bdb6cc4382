import type { Decisions } from './admission';
import type { HostState } from './state';

/** Time for two calls, and a slow reading. */
const LAPSE_MS = 5000;

/**
 * Since when this pool has found room for each of the other pools' waiters. One that does not take it sees the host
 * otherwise, from another container or by an older version's rules, and must not keep that room empty for ever.
 */
export class Forecasts {
  #sinceMs = new Map<string, number>();

  lapsed({ now }: HostState): Set<string> {
    return new Set([...this.#sinceMs].flatMap(([id, sinceMs]) => (now.clockMs - sinceMs >= LAPSE_MS ? id : [])));
  }

  note(others: Decisions['granted'], { now }: HostState): void {
    this.#sinceMs = new Map(others.map(({ waiter: { id } }) => [id, this.#sinceMs.get(id) ?? now.clockMs]));
  }
}
