/**
 * Settles as `work` does, but rejects with the signal's reason as soon as the signal aborts. It is for work that may
 * ignore the signal, such as a function that the user has given us. The work itself goes on.
 */
export function abortable<T>(work: T | Promise<T>, signal: AbortSignal | undefined): Promise<T> {
  return new Promise((resolve, reject) => {
    const abort = () => reject(signal?.reason);
    if (signal?.aborted) abort();
    signal?.addEventListener('abort', abort);
    Promise.resolve(work)
      .then(resolve, reject)
      .finally(() => signal?.removeEventListener('abort', abort));
  });
}
