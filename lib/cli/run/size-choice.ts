import type { SizeChoice } from '../../leases/index';
import { formatBytes, plural } from '../../text/quantities';

/** What `run` says of a size that the user did not give. `job` is its name in words. */
export function describeChoice({ wanted, vramBytes = 0 }: SizeChoice, job: string): string {
  if (!wanted) return `no run of ${job} has been measured to its end, so this one runs alone on its card`;
  const seen = formatBytes(wanted.seenBytes);
  const runs = `${plural(wanted.runs, 'recent run')} of ${job}`;
  const why = {
    peak: `the largest peak in ${runs} is ${seen}, plus ${formatBytes(wanted.vramBytes - wanted.seenBytes)} of headroom`,
    limit: `${job} has kept within a limit of ${formatBytes(wanted.vramBytes)}, with a peak of ${seen}`,
    retry: `the last try ran out of its reservation, needing at least ${seen}`,
  }[wanted.basis];
  const cut = vramBytes < wanted.vramBytes ? ', all that the card can give' : '';
  return `reserving ${formatBytes(vramBytes)}${cut}: ${why}`;
}
