// A model that the user's own function loads.
import { setTimeout as sleep } from 'node:timers/promises';
import { abortable } from '../../abortable';
import { markExternal } from '../../leases/index';
import type { InProcessSettings } from '../options';
import type { Ask, Starting } from './instance';

/** How long a load that has timed out may take to give up, before its lease is freed without it. */
const GIVE_UP_MS = 1000;

export async function startInProcess(settings: InProcessSettings, { pool, request, terms }: Ask): Promise<Starting> {
  const lease = await pool.acquireWith(request, terms);
  const { external = false } = settings;
  if (external) markExternal(lease, true);
  // Another program's memory may take a moment to come back, as an ended job's does. That is how an external lease ends.
  const releaseFreed = () => lease.release({ freed: !external });
  const releaseKept = () => {
    if (external) markExternal(lease, false);
    return lease.release();
  };
  const unload = async (model: unknown) => {
    try {
      await settings.unload(model);
    } catch (error) {
      await releaseKept();
      throw error;
    }
    await releaseFreed();
  };

  // Many loaders take no signal. One that goes on when its calls have left keeps its lease, and its model stays warm.
  const ready: Starting['ready'] = async ({ cancelled, timedOut }) => {
    const signal = AbortSignal.any([cancelled, timedOut]);
    const loading = (async () => {
      signal.throwIfAborted();
      return settings.load(lease, signal);
    })();
    try {
      const model = await abortable(loading, timedOut);
      return { model, lease, unload: () => unload(model) };
    } catch (error) {
      const undone = loading.then(unload).catch(() => {});
      await Promise.race([undone, timedOut.aborted && sleep(GIVE_UP_MS)]);
      await releaseKept();
      throw error;
    }
  };
  return { lease, ready };
}
