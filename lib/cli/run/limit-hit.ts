import type { LeaseEnd } from '../../leases/index';
import { formatBytes, plural } from '../../text/quantities';

/** The remark on a job that its limit refused; null for any other. */
export function describeLimitHit({ limitBytes, refused }: LeaseEnd): string | null {
  if (!refused || limitBytes === null) return null;
  const asked = `it asked for ${formatBytes(refused.askedBytes)} while holding ${formatBytes(refused.usedBytes)}`;
  const times = refused.times > 1 ? `, the last of ${plural(refused.times, 'refusal')}` : '';
  return `the job hit its limit of ${formatBytes(limitBytes)}: ${asked}${times}. If it needs more, raise --vram.`;
}
