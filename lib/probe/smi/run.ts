// One run of nvidia-smi. Both forms throw the system's error when it cannot be started.
import { spawn, spawnSync } from 'node:child_process';
import type { Socket } from 'node:net';
import { codeOf } from '../../errors';
import type { Output } from './dialogue';

const MOST_OUTPUT = 16 * 2 ** 20;
const KILLED = 255;

/** Settles only when the child has ended: one that is stuck in the kernel outlives even SIGKILL. */
export function runSmi(path: string, args: string[], abandoned: AbortSignal): Promise<Output> {
  return new Promise((resolve, reject) => {
    abandoned.throwIfAborted();
    const child = spawn(path, args, { stdio: ['ignore', 'pipe', 'pipe'], windowsHide: true });
    child.once('error', reject);
    if (child.pid === undefined) return;

    const output = { text: '', errors: '' };
    const stop = () => {
      child.kill('SIGKILL');
      child.stdout.destroy();
      child.stderr.destroy();
    };
    const collect = (stream: Socket, into: keyof typeof output) =>
      stream
        .unref()
        .setEncoding('utf8')
        .on('data', (text: string) => {
          output[into] += text;
          if (output[into].length > MOST_OUTPUT) stop();
        });
    collect(child.stdout as Socket, 'text');
    collect(child.stderr as Socket, 'errors');
    abandoned.addEventListener('abort', stop);
    child.unref();
    child.once('close', (status) => {
      abandoned.removeEventListener('abort', stop);
      // What a child that we killed has left is no answer, and must not be remembered as one.
      if (abandoned.aborted) reject(abandoned.reason);
      else resolve({ status: status ?? KILLED, ...output });
    });
  });
}

/** Null when the time runs out. */
export function runSmiSync(path: string, args: string[], timeoutMs: number): Output | null {
  if (timeoutMs <= 0) return null;
  const { status, stdout, stderr, error } = spawnSync(path, args, {
    stdio: ['ignore', 'pipe', 'pipe'],
    windowsHide: true,
    encoding: 'utf8',
    maxBuffer: MOST_OUTPUT,
    timeout: timeoutMs,
    killSignal: 'SIGKILL',
  });
  if (codeOf(error) === 'ETIMEDOUT') return null;
  if (error) throw error;
  return { status: status ?? KILLED, text: stdout, errors: stderr };
}
