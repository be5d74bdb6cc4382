// One run of nvidia-smi. Both forms throw the system's error when it cannot be started.
import { type ChildProcess, spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import type { Socket } from 'node:net';
import { codeOf } from '../../errors';
import { identify, ProcessFamily, trySignal } from '../../process/index';
import type { Output } from './dialogue';

const MOST_OUTPUT = 16 * 2 ** 20;
const KILLED = 255;

const tooMuchOutput = () => new Error('it printed more than 16 MiB');

// Children that were killed and have not ended. One that is stuck in the kernel outlives even SIGKILL, and each new
// run of the same program would join it there.
const lingering = new Map<string, ChildProcess>();

export async function runSmi(path: string, args: string[], abandoned: AbortSignal): Promise<Output> {
  abandoned.throwIfAborted();
  for (let stuck = lingering.get(path); stuck; stuck = lingering.get(path)) {
    await once(stuck, 'exit', { signal: abandoned });
  }
  return new Promise((resolve, reject) => {
    const child = spawn(path, args, { stdio: ['ignore', 'pipe', 'pipe'], windowsHide: true });
    child.on('error', reject);
    if (child.pid === undefined) return;

    const output = { text: '', errors: '' };
    const giveUp = (reason: unknown) => {
      abandoned.removeEventListener('abort', onAbandoned);
      end(path, child);
      reject(reason);
    };
    const onAbandoned = () => giveUp(abandoned.reason);
    const collect = (stream: Socket, into: keyof typeof output) =>
      stream
        .unref()
        .setEncoding('utf8')
        .on('data', (text: string) => {
          output[into] += text;
          if (output[into].length > MOST_OUTPUT) giveUp(tooMuchOutput());
        });
    collect(child.stdout as Socket, 'text');
    collect(child.stderr as Socket, 'errors');
    abandoned.addEventListener('abort', onAbandoned);
    child.unref();
    child.once('close', (status) => {
      abandoned.removeEventListener('abort', onAbandoned);
      resolve({ status: status ?? KILLED, ...output });
    });
  });
}

// With its descendants: "nvidia-smi" can be a script around the real one.
function end(path: string, child: ChildProcess): void {
  child.stdout?.destroy();
  child.stderr?.destroy();
  if (child.pid === undefined || child.exitCode !== null || child.signalCode !== null) return;
  if (process.platform === 'linux') {
    for (const { pid } of new ProcessFamily([identify(child.pid)]).find()) trySignal(pid, 'SIGKILL');
  }
  child.kill('SIGKILL');
  lingering.set(path, child);
  child.setMaxListeners(0).once('exit', () => lingering.get(path) === child && lingering.delete(path));
}

/** Null when the time runs out. */
export function runSmiSync(path: string, args: string[], timeoutMs: number): Output | null {
  if (timeoutMs <= 0) return null;
  const { status, stdout, stderr, error } = spawnSync(path, args, {
    stdio: ['ignore', 'pipe', 'pipe'],
    windowsHide: true,
    encoding: 'utf8',
    maxBuffer: MOST_OUTPUT,
    timeout: timeoutMs === Infinity ? undefined : timeoutMs,
    killSignal: 'SIGKILL',
  });
  if (codeOf(error) === 'ETIMEDOUT') return null;
  if (error) throw codeOf(error) === 'ENOBUFS' ? tooMuchOutput() : error;
  return { status: status ?? KILLED, text: stdout, errors: stderr };
}
