import type { SizeChoice } from '../../leases/index';
import { formatBytes, plural } from '../../text/quantities';

/** What `run` says of a size that the user did not give. `job` is its name in words. */
export function describeChoice({ wanted, vramBytes = 0, allOf }: SizeChoice, job: string): string {
  if (!wanted) return `no run of ${job} has been measured to its end, so this one runs alone on its card`;
  const seen = formatBytes(wanted.seenBytes);
  const runs = `${plural(wanted.runs, 'recent run')} of ${job}`;
  const why = {
    peak: `the largest peak in ${runs} is ${seen}, plus ${formatBytes(wanted.vramBytes - wanted.seenBytes)} of headroom`,
    limit: `${job} has kept within a limit of ${formatBytes(wanted.vramBytes)}, with a peak of ${seen}`,
    retry: `the try before ran out of its reservation, needing at least ${seen}`,
  }[wanted.basis];
  if (!allOf) return `reserving ${formatBytes(vramBytes)}: ${why}`;
  const all = `all that ${allOf === 'card' ? 'the card' : 'the outer lease'} can give`;
  // Only a last try is given more than it is thought to need.
  const raised = vramBytes > wanted.vramBytes ? ', since no retry is left' : '';
  return `reserving ${formatBytes(vramBytes)}, ${all}${raised}: ${why}`;
}
