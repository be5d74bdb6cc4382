// What `run` says of its job, on standard error.
import type { Warning } from '../../errors';
import { findCommand } from '../../find-command';
import type { JobEvent, TryEnd } from '../../jobs/index';
import type { LeaseEnd, SizeChoice, Standing } from '../../leases/index';
import { printable } from '../../text/printable';
import { formatBytes, formatDuration, plural } from '../../text/quantities';
import { remark } from '../terminal';

/** A reason holds figures that change all the time. */
const REPEAT_REASON_MS = 60_000;
const MOST_PIDS_NAMED = 8;

/** These warnings are the news of the run itself. */
const ABOUT_THE_JOB = ['ALLOCATION_REFUSED', 'LEASE_OUTGROWN', 'CANNOT_ENFORCE', 'USAGE_UNREADABLE'];

export interface Audience {
  /** What the history knows the job by, in words. */
  jobName: string;
  /** Only warnings and errors are wanted. */
  quiet: boolean;
  /** Other processes can see the lease. */
  isShared: boolean;
}

const simulatedMark = () => (process.env.VRAMKIT_SIMULATE ? ' (simulated)' : '');

export const remarkOnWarning = ({ code, message }: Warning) =>
  remark(ABOUT_THE_JOB.includes(code) ? message : `warning: ${message}`);

/** That is no error: a job ahead of this one may be about to build it. */
export function warnIfMissing(command: string): void {
  if (!findCommand(command, {})) remark(`warning: there is no program "${printable(command)}" yet. Check its name`);
}

export function waitReporter(command: string): (standing: Standing) => void {
  let last = { position: 0, at: 0 };
  return ({ position, reason }) => {
    if (position === last.position && performance.now() - last.at < REPEAT_REASON_MS) return;
    remark(`waiting${simulatedMark()}, number ${position} in the queue: ${reason}`);
    if (last.position === 0) warnIfMissing(command);
    last = { position, at: performance.now() };
  };
}

export function remarkOnEvent(event: JobEvent, audience: Audience): void {
  for (const line of describeEvent(event, audience)) if (line) remark(line);
}

function describeEvent(event: JobEvent, { jobName, quiet, isShared }: Audience): (string | false)[] {
  switch (event.kind) {
    case 'sized':
      return [!quiet && describeChoice(event.choice, jobName)];
    case 'starting': {
      const names = event.lease.devices.map(({ index, uuid }) => (uuid?.startsWith('MIG-') ? uuid : `GPU ${index}`));
      return [!quiet && `starting on ${names.join(', ')}${simulatedMark()}`];
    }
    case 'queued':
    case 'granted':
    case 'started':
      return [];
    case 'cannot-signal':
      return [`cannot signal the job: ${event.error.message}`];
    case 'preempted': {
      const sequel = event.requeues ? 'to queue it again' : 'for good, since it had been told to end';
      return [`a job of higher priority needs the memory. Ending this one, ${sequel} (--preemptible)`];
    }
    case 'ended':
      return [
        event.stoppedFor === 'cancelled' && 'the job was cancelled (vramkit cancel)',
        event.stoppedFor === 'out-of-time' && 'the job has run out of time (--time), and was stopped',
        !quiet && describeEnd(event),
        describeLimitHit(event.end),
        describeLeftBehind(event, isShared),
      ];
    case 'retrying':
      return [`the job ran out of its reservation. Asking for more (retry ${event.retry} of ${event.retries})`];
    case 'too-large': {
      const needs = event.wantedBytes ? `the ${formatBytes(event.wantedBytes)} that it asked for` : 'more';
      return [`it can never be granted ${needs}, so it is not retried`];
    }
  }
}

/** Why the job has a size that the user did not give. */
function describeChoice({ wanted, vramBytes = 0, allOf }: SizeChoice, job: string): string {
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

function describeEnd({ end, reservedBytes, diedOf, leftBehind }: TryEnd): string {
  if (leftBehind.length > 0 && !end.peakBytes) return `the command ended after ${formatDuration(end.ranMs)}`;
  // A shell would say "Killed" or "Segmentation fault", and through us it cannot.
  const death = diedOf ? `. The command died of ${diedOf}` : '';
  return `ended after ${formatDuration(end.ranMs)}, ${describePeak(end, reservedBytes)}${death}`;
}

function describePeak({ peakBytes, peakSource, refused }: LeaseEnd, reservedBytes: number): string {
  const reserved = reservedBytes === 0 ? 'with no size reserved' : `of ${formatBytes(reservedBytes)} reserved`;
  if (!peakBytes && refused) return `having allocated none ${reserved}`;
  if (!peakBytes) return `peak unknown ${reserved}: it was never seen on the GPU`;
  const note = { exact: ' (exact)', process: '', estimate: " (estimated from the card's growth)" }[
    peakSource ?? 'process'
  ];
  return `peak ${formatBytes(peakBytes)} ${reserved}${note}`;
}

function describeLimitHit({ limitBytes, refused }: LeaseEnd): string | false {
  if (!refused || limitBytes === null) return false;
  const asked = `it asked for ${formatBytes(refused.askedBytes)} while holding ${formatBytes(refused.usedBytes)}`;
  const times = refused.times > 1 ? `, the last of ${plural(refused.times, 'refusal')}` : '';
  return `the job hit its limit of ${formatBytes(limitBytes)}: ${asked}${times}. If it needs more, raise --vram.`;
}

function describeLeftBehind({ leftBehind }: TryEnd, isShared: boolean): string | false {
  if (leftBehind.length === 0) return false;
  const more = leftBehind.length > MOST_PIDS_NAMED ? ` and ${leftBehind.length - MOST_PIDS_NAMED} more` : '';
  const named = leftBehind.slice(0, MOST_PIDS_NAMED).map(({ pid }) => pid);
  const pids = `${leftBehind.length === 1 ? 'pid' : 'pids'} ${named.join(', ')}${more}`;
  if (process.platform === 'win32')
    return `warning: the command left ${pids} running. On Windows they end now, so keep a server in the foreground`;
  if (!isShared) return `warning: the command left ${pids} running, with no lease (--scope process)`;
  return `the lease goes on for ${pids}, which the command left running. It ends with them, or once they have not used the GPU for a minute`;
}
