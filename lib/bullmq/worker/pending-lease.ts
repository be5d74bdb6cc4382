import type { Lease, LeaseRequest } from '../../leases/index';
import type { GpuPool } from '../../pool';

/** A pool whose driver does not answer says nothing at all, and jobs that need no GPU should not wait for it. */
const ANSWER_MS = 1000;
/** While Redis is away, a lease that no job can be fetched for must not keep others on the host waiting. */
const UNCLAIMED_MS = 5000;

/**
 * A request for a lease, made before the job is fetched. While it waits it has a place in the host's queue, and the
 * job stays in Redis for any other worker to take.
 */
export class PendingLease {
  readonly terms: string;
  /** Settles once it has been granted, has been refused or has begun to wait. */
  readonly answered: Promise<void>;
  readonly #abort = new AbortController();
  #timer: NodeJS.Timeout | undefined;
  #lease: Lease | undefined;

  constructor(pool: GpuPool, request: LeaseRequest, onGrant: () => void, onRefusal: (error: unknown) => void) {
    this.terms = JSON.stringify(request);
    const { signal } = this.#abort;
    this.answered = new Promise((answer) => {
      this.#timer = setTimeout(answer, ANSWER_MS);
      const granted = (lease: Lease) => {
        if (signal.aborted) return void lease.release();
        clearTimeout(this.#timer);
        this.#timer = setTimeout(() => this.withdraw(), UNCLAIMED_MS);
        this.#lease = lease;
        onGrant();
      };
      const refused = (error: unknown) => {
        if (!signal.aborted) onRefusal(error);
        this.withdraw();
      };
      const acquiring = pool.acquireWith(
        { ...request, timeoutMs: Infinity, signal, onWait: () => answer() },
        { independent: true },
      );
      void acquiring.then(granted, refused).finally(answer);
    });
  }

  /** From its grant until it is claimed. */
  get lease(): Lease | undefined {
    return this.#lease;
  }

  get ended(): boolean {
    return this.#abort.signal.aborted;
  }

  /** Hands the lease over, if it has been granted. That ends the request. */
  claim(): Lease | undefined {
    const lease = this.#lease;
    this.#lease = undefined;
    if (lease) this.withdraw();
    return lease;
  }

  withdraw(): void {
    clearTimeout(this.#timer);
    this.#abort.abort('withdrawn');
    void this.#lease?.release();
    this.#lease = undefined;
  }
}
