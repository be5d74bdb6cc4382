// The words for each of the matcher's findings.
import { nearest } from '../text/nearest';
import { printable } from '../text/printable';
import { formatBytes, plural } from '../text/quantities';
import { type Obstacle, vramToBeFree } from './checks';
import { type Allowance, ANY, type Demand, type Offer } from './input';
import type { Reason } from './types';

/** What keeps an eligible worker from taking a job now. */
export interface Shortage {
  worker: Offer;
  lacks: 'vram' | 'ram' | 'cpus' | 'online';
}

const reason = (code: Reason['code'], message: string): Reason => ({ code, message: printable(message) });
const list = (names: string[]) => [...new Set(names)].join(', ') || 'none';

function unknownHost(host: string, fleet: Offer[]): string {
  const known = fleet.flatMap((worker) => [worker.host, ...worker.aliases]);
  const hint = nearest(host, known);
  const remedy = hint ? `Did you mean "${hint}"?` : 'Start a worker of that name, or use "any".';
  return `Unknown host "${host}". Known hosts: ${list(known)}. ${remedy}`;
}

function missingTags(wanted: string[], workers: Offer[]): string {
  const known = workers.flatMap(({ tags }) => tags);
  const missing = wanted.filter((tag) => !known.includes(tag));
  const quoted = (tags: string[]) => list(tags.map((tag) => `"${tag}"`));
  if (missing.length === 0) return `has all of the tags ${quoted(wanted)}: they are on different workers`;
  return `has the ${missing.length === 1 ? 'tag' : 'tags'} ${quoted(missing)}. Tags on offer: ${list(known)}`;
}

/** The rest of a sentence that begins "No eligible worker". */
function unmet(job: Demand, { check, workers }: Obstacle, margins: Allowance): string {
  const hosts = list(workers.map(({ host }) => host));
  const most = (total: 'totalVramBytes' | 'totalRamBytes' | 'totalCpus') =>
    workers.reduce((largest, worker) => Math.max(largest, worker[total] ?? 0), 0);
  switch (check) {
    case 'arch':
    case 'os':
      return `has ${check} "${job[check]}". On offer: ${list(workers.map((worker) => worker[check] ?? 'unknown'))}`;
    case 'gpu': {
      const tried = `${job.gpu ? 'has a GPU' : 'is without a GPU'}, as requires.gpu asks. Workers tried: ${hosts}`;
      const undeclared = workers.some(({ gpu, totalVramBytes }) => !gpu && totalVramBytes === undefined);
      return undeclared ? `${tried}. A worker that has one must set gpu or totalVramBytes` : tried;
    }
    case 'tags':
      return missingTags(job.tags, workers);
    case 'cwd': {
      const roots = list(workers.map(({ host, mountRoots }) => `${mountRoots.join(' and ')} on ${host}`));
      return `can reach the folder "${job.cwd}". Use one under their mountRoots: ${roots}`;
    }
    case 'ram': {
      const need = `${formatBytes(job.ramBytes ?? 0)} of RAM and a margin of ${formatBytes(margins.ramBytes)}`;
      return `can ever hold ${need}. The most that one has is ${formatBytes(most('totalRamBytes'))}`;
    }
    case 'cpus': {
      const limit = `The most that one has is ${most('totalCpus')}, and the margin allows ${margins.cpus} more`;
      return `can ever give ${plural(job.cpus, 'CPU')}. ${limit}`;
    }
    default: {
      // An unknown host has a message of its own, so this is VRAM.
      const largest = most('totalVramBytes');
      const need = `${formatBytes(job.vramBytes)} of VRAM and a margin of ${formatBytes(margins.vramBytes)}`;
      return `can ever hold ${need}. ${largest ? `The largest card has ${formatBytes(largest)}` : 'None has a card'}`;
    }
  }
}

export function obstacleReason(job: Demand, obstacle: Obstacle, margins: Allowance): Reason {
  if (obstacle.check === 'host') return reason('host', unknownHost(job.host, obstacle.workers));
  const pinned = job.host === ANY ? '' : ` for host "${job.host}"`;
  return reason(obstacle.check, `No eligible worker${pinned} ${unmet(job, obstacle, margins)}.`);
}

export function localDriveReason(job: Demand, hosts: string[]): Reason {
  return reason(
    'cwd',
    `The folder "${job.cwd}" is on one machine's own drive, but host "${job.host}" does not name one machine. ` +
      `Set host to the worker that has the folder. Candidates: ${list(hosts)}.`,
  );
}

function shortOf(job: Demand, { worker, lacks }: Shortage, margins: Allowance): string {
  const freeOf = (free: number, needed: number) => `has ${formatBytes(free)} free of the ${formatBytes(needed)}`;
  switch (lacks) {
    case 'online':
      return 'is offline';
    case 'cpus':
      return `has ${plural(worker.idleCpus, 'idle CPU')} for a job that asks for ${job.cpus}`;
    case 'ram':
      return `${freeOf(worker.freeRamBytes, (job.ramBytes ?? 0) + margins.ramBytes)} of RAM needed`;
    case 'vram': {
      const foreign = worker.foreignVramBytes ? ` (other programs hold ${formatBytes(worker.foreignVramBytes)})` : '';
      return `${freeOf(worker.freeVramBytes, vramToBeFree(job, worker, margins))} of VRAM needed${foreign}`;
    }
  }
}

export function busyReason(job: Demand, shortages: Shortage[], margins: Allowance): Reason {
  const each = shortages.map((shortage) => `${shortage.worker.host} ${shortOf(job, shortage, margins)}`);
  const need = formatBytes(job.vramBytes);
  return reason('busy', `This ${need} job will wait. With the margins counted, ${each.join('; ')}.`);
}
