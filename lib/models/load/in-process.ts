// A model that the user's own function loads.
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import type { InProcessSettings } from '../options';
import type { Ask, Starting } from './instance';

/** How long a load that has timed out may take to give up, before its lease is freed without it. */
const GIVE_UP_MS = 1000;

export async function startInProcess(settings: InProcessSettings, { pool, request, terms }: Ask): Promise<Starting> {
  const lease = await pool.acquireWith(request, terms);
  const unload = async (model: unknown) => {
    let freed = false;
    try {
      await settings.unload(model);
      freed = true;
    } finally {
      await lease.release({ freed });
    }
  };

  // Many loaders take no signal. One that goes on when its calls have left keeps its lease, and its model stays warm.
  const ready: Starting['ready'] = async ({ cancelled, timedOut }) => {
    const signal = AbortSignal.any([cancelled, timedOut]);
    const loading = (async () => {
      signal.throwIfAborted();
      return settings.load(lease, signal);
    })();
    try {
      const model = await Promise.race([loading, once(timedOut, 'abort')]);
      timedOut.throwIfAborted();
      return { model, lease, unload: () => unload(model) };
    } catch (error) {
      const undone = loading.then(unload).catch(() => {});
      await Promise.race([undone, timedOut.aborted && sleep(GIVE_UP_MS)]);
      await lease.release();
      throw error;
    }
  };
  return { lease, ready };
}
