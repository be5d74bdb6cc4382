import { formatBytes } from '../text/quantities';
import { explainConcurrency } from './concurrency';

/** How many jobs a card takes now, and why: as a name for programs, and in words. */
interface CardCapacity {
  jobs: number;
  rule: 'memory-unknown' | 'full' | 'model-too-large' | 'minimum' | 'memory' | 'maximum';
  reason: string;
}

/** `deriveConcurrency` for a measured card, which can also be unreadable, or have nothing left to lease. */
export function cardCapacity(availableBytes: number | null, modelBytes = 0): CardCapacity {
  if (availableBytes === null) return { jobs: 0, rule: 'memory-unknown', reason: 'its memory cannot be read' };
  if (availableBytes <= 0) return { jobs: 0, rule: 'full', reason: 'no memory is available' };

  const { jobs, rule, perJobBytes } = explainConcurrency({
    backend: 'cuda',
    freeBytes: availableBytes,
    minModelBytes: modelBytes,
  });
  const available = `${formatBytes(availableBytes)} available`;
  const each = `${formatBytes(perJobBytes)} a job`;
  switch (rule) {
    case 'model-too-large':
      return { jobs, rule, reason: `${available}, and the model needs ${formatBytes(modelBytes)}` };
    case 'minimum':
      return { jobs, rule, reason: `${available} is less than ${each}, so one at a time` };
    case 'maximum':
      return { jobs, rule, reason: `${available} at ${each}, held to the limit of ${jobs}` };
    default:
      return { jobs, rule: 'memory', reason: `${available} at ${each}` };
  }
}
