// Installers of one build take turns, with no help from the addon. Each makes a work folder beside the build's, and goes
// on when it sees no other. All that an installer publishes comes out of that folder, so one that is wrongly taken for
// dead, and loses it, publishes nothing and queues again.
import { createHash, randomBytes } from 'node:crypto';
import { existsSync } from 'node:fs';
import { mkdir, readdir, rename, rm, stat, utimes } from 'node:fs/promises';
import { hostname } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { codeOf } from '../../errors';
import { pidNamespace, trySignal } from '../../process/index';

const HEARTBEAT_MS = 2000;
const SILENT_FOR_DEAD_MS = 30_000;
const POLL_MS = 100;

/** Names the place in which a process id means something. */
function pidScope(): string {
  return createHash('sha256').update(`${hostname()} ${pidNamespace()}`).digest('hex').slice(0, 8);
}

async function isAbandoned(folder: string): Promise<boolean> {
  const [, scope, pid] = /~(\w+)-(\d+)-\w+$/.exec(folder) ?? [];
  if (scope === pidScope() && !trySignal(Number(pid), 0)) return true;
  const stats = await stat(folder).catch(() => null);
  return stats !== null && Math.abs(Date.now() - stats.mtimeMs) > SILENT_FOR_DEAD_MS;
}

const remove = (folder: string) => rm(folder, { recursive: true, force: true, maxRetries: 3 });

/** Runs `work` as the only installer of `key`, in a folder that is removed afterwards. It may be run again. */
export async function withClaim<T>(
  runtime: string,
  key: string,
  { signal, onWait }: { signal?: AbortSignal; onWait?: () => void },
  work: (folder: string) => Promise<T>,
): Promise<T> {
  const prefix = `.${key}~`;
  const mine = join(runtime, `${prefix}${pidScope()}-${process.pid}-${randomBytes(4).toString('hex')}`);
  const claims = async () =>
    (await readdir(runtime)).filter((name) => name.startsWith(prefix)).map((name) => join(runtime, name));

  async function take(): Promise<boolean> {
    for (const rival of await claims()) {
      if (!(await isAbandoned(rival))) return false;
      // Renamed first: an owner that wakes up must find all of its folder or none.
      const doomed = join(runtime, `${prefix}${randomBytes(4).toString('hex')}`);
      await rename(rival, doomed).catch((error) => codeOf(error) === 'ENOENT' || Promise.reject(error));
      await remove(doomed);
    }
    await mkdir(mine);
    if ((await claims()).length === 1) return true;
    await remove(mine);
    return false;
  }

  await mkdir(runtime, { recursive: true });
  for (let tries = 0; !(await take()); tries++) {
    if (tries === 0) onWait?.();
    await sleep(POLL_MS * (0.5 + Math.random()), undefined, { signal });
  }
  const heartbeat = setInterval(() => utimes(mine, new Date(), new Date()).catch(() => {}), HEARTBEAT_MS);
  try {
    return await work(mine);
  } catch (error) {
    if (existsSync(mine) || signal?.aborted) throw error;
  } finally {
    clearInterval(heartbeat);
    // What cannot be removed now goes silent, and the next installer clears it.
    await remove(mine).catch(() => {});
  }
  return withClaim(runtime, key, { signal, onWait }, work);
}
