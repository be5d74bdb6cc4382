import type { GpuProcess } from '../../probe/types';
import { type ProcessId, pidNamespace, processTable } from '../../process/index';
import { sum } from '../model/entries';
import { describeProcesses, isUnder } from './listed-processes';

/**
 * The memory that a process and its descendants have on one device. Null unless the driver gives a size for each of
 * them.
 */
export function treeUsage(
  root: ProcessId,
  listed: GpuProcess[],
): { processes: GpuProcess[]; usedBytes: number } | null {
  const described = describeProcesses(listed, [], pidNamespace(), processTable());
  const processes = listed.filter((_, index) => described[index] && isUnder(described[index], [root]));
  if (processes.some(({ usedBytes }) => usedBytes === null)) return null;
  return { processes, usedBytes: sum(processes, ({ usedBytes }) => usedBytes ?? 0) };
}
