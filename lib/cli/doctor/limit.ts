// Whether a limit and the guard work here, each tried on a small job of its own.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { codeOf, messageOf } from '../../errors';
import { hostLimitDefault, type PoolStatus } from '../../leases/index';
import {
  type CardCount,
  guardObstacle,
  JobCount,
  limitEnvironment,
  limitObstacle,
  listenForQuestions,
  NEWEST_CHECKED_DRIVER,
} from '../../limit/index';
import { GpuPool } from '../../pool';
import { formatBytes, GiB, MiB } from '../../text/quantities';
import type { Finding } from './examine';

/** Room for a CUDA context and all the blocks, so that a trial harms no job even if nothing is refused. */
const LEASE_BYTES = GiB;
const BLOCK_BYTES = 32 * MiB;
const TIMEOUT_MS = 30_000;

type Verdict = Pick<Finding, 'status' | 'answer'> & { remedy?: string };

/** A job that has taken one block, which its count shows as `card`. `allocate` has it try to take another. */
interface TrialJob {
  count: JobCount;
  card: CardCount;
  allocate(): Promise<string>;
}

interface Trial {
  part: 'limit' | 'guard';
  limitBytes: number | null;
  /** Why it is not tried, in words for the finding. */
  obstacle(status: PoolStatus, pool: GpuPool): string | null;
  judge(job: TrialJob, status: PoolStatus): Promise<Verdict>;
  broken(what: string): Verdict;
}

const notTried = (why: string): Verdict => ({ status: 'warning', answer: `not tried: ${why}` });

const LIMIT: Trial = {
  part: 'limit',
  limitBytes: LEASE_BYTES,
  obstacle(status, pool) {
    const why = limitObstacle(status, pool.devices.slice(0, 1));
    return why && `--limit cannot be used: ${why}`;
  },
  async judge({ count, card, allocate }, { driverVersion }) {
    count.resize(card.chargedBytes);
    const past = await allocate();
    if (past !== 'out of memory' || !count.read().refused)
      return this.broken(`an allocation past the limit ended as: ${past}.`);
    const answer = `counted ${formatBytes(card.usedBytes)}, and refused an allocation past the limit`;
    if (Number.parseInt(driverVersion ?? '', 10) <= NEWEST_CHECKED_DRIVER) return { status: 'ok', answer };
    const remedy = `This driver is newer than those checked (up to ${NEWEST_CHECKED_DRIVER}). \`run\` warns if it shows a job holding more than was counted.`;
    return { status: 'ok', answer, remedy };
  },
  broken: (what) => ({
    status: 'warning',
    answer: `limits do not work here: ${what}`,
    remedy: 'Do not rely on --limit. Please put this output into a bug report.',
  }),
};

const GUARD: Trial = {
  part: 'guard',
  limitBytes: null,
  obstacle(status, pool) {
    const why = hostLimitDefault() === false ? 'VRAMKIT_LIMIT is 0.' : guardObstacle(status, pool.devices.slice(0, 1));
    return why && `jobs are unguarded, so one that passes its size can take another's memory: ${why}`;
  },
  // The trial plays the holder itself, since a real refusal would need the rest of the card to be reserved.
  async judge({ count, card, allocate }) {
    let questions = 0;
    const socket = listenForQuestions(async ({ wantedBytes }) => {
      if (++questions > 1) return 'refused';
      count.guard(socket.holder, wantedBytes);
      return 'grown';
    });
    count.guard(socket.holder, card.chargedBytes);
    const outcomes = [await allocate(), await allocate()];
    socket.close();
    if (outcomes.join() === 'taken,out of memory' && count.read().refused)
      return {
        status: 'ok',
        answer: 'a job asked for memory past its size, got what was allowed, and was refused the rest',
      };
    return this.broken(`an allowed allocation ended as: ${outcomes[0]}, and a refused one as: ${outcomes[1]}.`);
  },
  broken: (what) => ({
    status: 'warning',
    answer: `the guard does not work here: ${what}`,
    remedy: 'Set VRAMKIT_LIMIT=0 if it gets in the way. Please put this output into a bug report.',
  }),
};

async function tryOn(trial: Trial, leaseEnv: Record<string, string>, status: PoolStatus): Promise<Verdict> {
  const folder = mkdtempSync(join(tmpdir(), 'vramkit-doctor-'));
  let count: JobCount | undefined;
  try {
    count = new JobCount(join(folder, 'count'), trial.limitBytes);
    const env = { ...process.env, ...leaseEnv, ...limitEnvironment(count, status.simulated, process.env) };
    const job = spawn(process.execPath, [join(__dirname, 'limit-job.js')], {
      env,
      stdio: ['pipe', 'pipe', 'ignore'],
      timeout: TIMEOUT_MS,
      killSignal: 'SIGKILL',
    });
    await once(job, 'spawn');
    const answers = createInterface(job.stdout)[Symbol.asyncIterator]();
    job.stdin.on('error', () => {});
    const allocate = async () => {
      job.stdin.write(`${BLOCK_BYTES}\n`);
      return (await answers.next()).value ?? 'the trial job died, or did not answer';
    };
    try {
      const first = await allocate();
      if (first !== 'taken') return notTried(`a small allocation failed: ${first}`);
      const [card] = count.read().cards;
      if (!card || card.usedBytes < BLOCK_BYTES) return trial.broken('an allocation was not counted.');
      return await trial.judge({ count, card, allocate }, status);
    } finally {
      // The job's memory must be back before its lease ends.
      if (job.kill('SIGKILL')) await once(job, 'exit');
    }
  } finally {
    count?.remove();
    rmSync(folder, { recursive: true, force: true });
  }
}

async function verdict(trial: Trial): Promise<Verdict> {
  const pool = await GpuPool.create({ onWarning() {} });
  try {
    const status = await pool.status();
    const obstacle = trial.obstacle(status, pool);
    if (obstacle) return { status: 'warning', answer: obstacle };
    const lease = await pool.acquire({ vram: LEASE_BYTES, limit: false, timeoutMs: 0, label: 'doctor' });
    return await tryOn(trial, lease.env, status);
  } finally {
    await pool.close();
  }
}

async function examineBy(trial: Trial): Promise<Finding> {
  const {
    status,
    answer,
    remedy = null,
  } = await verdict(trial).catch((error) => {
    const busy = ['ACQUIRE_TIMEOUT', 'NEVER_FITS'].includes(codeOf(error) ?? '');
    return notTried(busy ? `no card has ${formatBytes(LEASE_BYTES)} to spare` : messageOf(error));
  });
  return { part: trial.part, status, path: null, answer, remedy };
}

export const examineGuardAndLimit = async (): Promise<Finding[]> => [await examineBy(GUARD), await examineBy(LIMIT)];
