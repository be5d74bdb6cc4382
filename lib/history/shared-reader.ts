// All the jobs of a process share one reader of the history, so that a long history is not read once for each.
import { IndexedRuns } from './indexed-runs';
import { RecentRuns } from './recent-runs';
import type { JobRecord } from './record';

let reader: { path: string; key: string; simulated: boolean; first: RecentRuns; others: IndexedRuns } | undefined;

/**
 * The runs that decide a key's size, newest first. Searching for one key is much quicker than indexing every key, and
 * `vramkit run` has only one. So the first key is searched for, and the index is built when a second key needs it.
 */
export function recentRunsOf(path: string, key: string, simulated: boolean): JobRecord[] {
  if (reader?.path !== path)
    reader = { path, key, simulated, first: new RecentRuns(path, key, simulated), others: new IndexedRuns(path) };
  const isFirst = key === reader.key && simulated === reader.simulated;
  return isFirst ? reader.first.read() : reader.others.read(key, simulated);
}
