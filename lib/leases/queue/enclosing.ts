// Which `pool.use` calls the running code is within. Their leases cannot end before a request made there is served.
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
    // While it is on, every promise in the process pays a little for it.
    if (open.size === 0) storage.disable();
  }
}
