// The page of `vramkit jobs`, and the words for one job's end.
import { basename } from 'node:path';
import { leftRunning, type SeenJob } from '../../jobs/index';
import { printable } from '../../text/printable';
import { formatBytes, formatDuration, plural } from '../../text/quantities';
import { table } from '../table';
import type { Paint } from '../terminal';
import { localTime } from '../time';

const HEADING = ['ID', 'STATE', 'WHERE', 'OUTCOME', 'QUEUED', 'WAITED', 'RAN', 'SIZE', 'PEAK'];

/** What `jobs --json` gives for a job. `position` is its place in the queue, where that is known. */
export function shownJob(job: SeenJob, position: number | null, logPath: string) {
  const { id, state, status, outcome, label, command, folder, detached, simulated, rerunOf, priority } = job;
  const { cards, vramBytes, peakBytes, attempts, queuedAtMs, startedAtMs, endedAtMs } = job;
  const line = { label, command, folder, log: detached ? logPath : null, detached, simulated, rerunOf };
  const place = { priority, position, cards: state === 'waiting' ? [] : cards, vramBytes, peakBytes, attempts };
  return {
    id,
    state,
    status,
    outcome,
    ...line,
    ...place,
    queuedAtMs,
    startedAtMs,
    endedAtMs,
    leftPids: leftRunning(job),
  };
}

type ShownJob = ReturnType<typeof shownJob>;

/** `failed (1)`, or `succeeded`. */
export const outcomeText = ({ outcome, status }: Pick<SeenJob, 'outcome' | 'status'>) =>
  printable(outcome ?? '-') + (status ? ` (${status})` : '');

/** As a shell would take it, so that it is clear where each word ends. */
const quoted = (word: string) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);

function rowFor(job: ShownJob, nowMs: number): string[] {
  const { state, position, cards, vramBytes, peakBytes, queuedAtMs, endedAtMs } = job;
  const startedAtMs = state === 'waiting' ? null : job.startedAtMs;
  const span = (fromMs: number, toMs: number | null) => formatDuration(Math.max(0, (toMs ?? nowMs) - fromMs));
  return [
    job.id,
    state,
    printable(position !== null ? `#${position}` : cards.length > 0 ? `GPU ${cards.join(',')}` : '-'),
    outcomeText(job),
    localTime(queuedAtMs).slice('2026-'.length),
    span(queuedAtMs, startedAtMs ?? endedAtMs),
    // Nobody saw when a lost job ended.
    startedAtMs === null || job.outcome === 'lost' ? '-' : span(startedAtMs, endedAtMs),
    vramBytes === null ? 'auto' : vramBytes === 0 ? 'no size' : formatBytes(vramBytes),
    peakBytes === null ? '-' : formatBytes(peakBytes),
  ];
}

function commandLine({ command, folder, label, priority, rerunOf, leftPids, simulated }: ShownJob): string {
  const line = command ? `${folder ?? '?'}$ ${command.map(quoted).join(' ')}` : `${label}, in the foreground`;
  const notes = [
    command && label !== basename(command[0] ?? '') && `"${label}"`,
    priority !== 0 && `priority ${priority}`,
    rerunOf && `rerun of ${rerunOf}`,
    leftPids.length > 0 && `still running: ${leftPids.join(' ')}`,
    simulated && 'simulated',
  ].filter(Boolean);
  return printable(`  ${line}${notes.length > 0 ? `  (${notes.join(', ')})` : ''}`);
}

function closingCount(jobs: ShownJob[]): string {
  const counts = new Map<string, number>();
  for (const { outcome, state } of jobs) counts.set(outcome ?? state, (counts.get(outcome ?? state) ?? 0) + 1);
  return printable(
    `${plural(jobs.length, 'job')}: ${[...counts].map(([name, count]) => `${count} ${name}`).join(', ')}`,
  );
}

/** Each job has two lines, so that its whole command fits. */
export function renderJobs(jobs: ShownJob[], nowMs: number, paint: Paint): string {
  const [heading = '', ...rows] = table([HEADING, ...jobs.map((job) => rowFor(job, nowMs))], 5);
  const lines = jobs.flatMap((job, index) => [rows[index], paint('dim', commandLine(job))]);
  return [paint('dim', heading), ...lines, '', closingCount(jobs)].join('\n');
}
