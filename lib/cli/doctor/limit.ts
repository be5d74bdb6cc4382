// Whether a limit holds here: a small allocation must be counted, and one past the limit refused.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { codeOf, messageOf } from '../../errors';
import { JobCount, limitEnvironment, limitObstacle, NEWEST_CHECKED_DRIVER } from '../../limit/index';
import { GpuPool } from '../../pool';
import { formatBytes, GiB, MiB } from '../../text/quantities';
import type { Finding } from './examine';

/** Room for a CUDA context and both blocks, so that the trial harms no job even if the limit fails. */
const LEASE_BYTES = GiB;
const BLOCK_BYTES = 32 * MiB;
const TIMEOUT_MS = 30_000;

type Verdict = Pick<Finding, 'status' | 'answer'> & { remedy?: string };

const notTried = (why: string): Verdict => ({ status: 'warning', answer: `not tried: ${why}` });
const broken = (what: string): Verdict => ({
  status: 'warning',
  answer: `limits do not work here: ${what}`,
  remedy: 'Do not rely on --limit. Please put this output into a bug report.',
});

async function judge(count: JobCount, allocate: () => Promise<string>): Promise<Verdict> {
  const first = await allocate();
  if (first !== 'taken') return notTried(`a small allocation failed: ${first}`);
  const [card] = count.read().cards;
  if (!card || card.usedBytes < BLOCK_BYTES) return broken('an allocation was not counted.');
  count.resize(card.chargedBytes);
  const second = await allocate();
  if (second !== 'out of memory' || !count.read().refused)
    return broken(`an allocation past the limit ended as: ${second}.`);
  return { status: 'ok', answer: `counted ${formatBytes(card.usedBytes)}, and refused an allocation past the limit` };
}

async function tryOn(leaseEnv: Record<string, string>, simulated: boolean): Promise<Verdict> {
  const folder = mkdtempSync(join(tmpdir(), 'vramkit-doctor-'));
  let count: JobCount | undefined;
  try {
    count = new JobCount(join(folder, 'count'), LEASE_BYTES);
    const env = { ...process.env, ...leaseEnv, ...limitEnvironment(count, simulated, process.env) };
    const job = spawn(process.execPath, [join(__dirname, 'limit-job.js')], {
      env,
      stdio: ['pipe', 'pipe', 'ignore'],
      timeout: TIMEOUT_MS,
      killSignal: 'SIGKILL',
    });
    await once(job, 'spawn');
    const answers = createInterface(job.stdout)[Symbol.asyncIterator]();
    job.stdin.on('error', () => {});
    return await judge(count, async () => {
      job.stdin.write(`${BLOCK_BYTES}\n`);
      return (await answers.next()).value ?? 'the trial job died, or did not answer';
    }).finally(() => job.kill('SIGKILL'));
  } finally {
    count?.remove();
    rmSync(folder, { recursive: true, force: true });
  }
}

async function verdict(): Promise<Verdict> {
  const pool = await GpuPool.create({ onWarning() {} });
  try {
    const status = await pool.status();
    const obstacle = limitObstacle(status, pool.devices.slice(0, 1));
    if (obstacle) return { status: 'warning', answer: `--limit cannot be used: ${obstacle}` };
    const lease = await pool.acquire({ vram: LEASE_BYTES, limit: false, timeoutMs: 0, label: 'doctor' });
    const result = await tryOn(lease.env, status.simulated);
    if (result.status !== 'ok' || Number.parseInt(status.driverVersion ?? '', 10) <= NEWEST_CHECKED_DRIVER)
      return result;
    const remedy = `This driver is newer than those checked (up to ${NEWEST_CHECKED_DRIVER}). \`run\` warns if it shows a job holding more than was counted.`;
    return { ...result, remedy };
  } finally {
    await pool.close();
  }
}

export async function examineLimit(): Promise<Finding> {
  const {
    status,
    answer,
    remedy = null,
  } = await verdict().catch((error) => {
    const busy = ['ACQUIRE_TIMEOUT', 'NEVER_FITS'].includes(codeOf(error) ?? '');
    return notTried(busy ? `no card has ${formatBytes(LEASE_BYTES)} to spare` : messageOf(error));
  });
  return { part: 'limit', status, path: null, answer, remedy };
}
