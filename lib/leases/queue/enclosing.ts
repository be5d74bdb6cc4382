// Tracks which `pool.use` calls the running code is inside. Those calls' leases cannot end until a request that is made
// inside them has been granted, so admission must know about them to avoid a deadlock.
import { AsyncLocalStorage } from 'node:async_hooks';

const storage = new AsyncLocalStorage<string[]>();
const open = new Set<string>();

export const enclosingLeaseIds = (): string[] => storage.getStore()?.filter((id) => open.has(id)) ?? [];

export async function withinLease<T>(id: string, work: () => T | Promise<T>): Promise<T> {
  const ids = [...enclosingLeaseIds(), id];
  open.add(id);
  try {
    return await storage.run(ids, work);
  } finally {
    open.delete(id);
    // While an AsyncLocalStorage is enabled, it slows down every promise in the process a little.
    if (open.size === 0) storage.disable();
  }
}
