// Keeps a lease alive for its job's processes if the holder is killed.
//
// The keeper is an idle shell that shares the lease's lock, and hears from the holder which processes the job has. Only
// when that pipe closes does it become keeper-main.ts. Since it is the lock that lives on, readers in other containers
// and of older versions need to know nothing of this.
import { type ChildProcess, spawn } from 'node:child_process';
import type { Socket } from 'node:net';
import { join } from 'node:path';
import type { ProcessId } from '../../process/index';

const SCRIPT = `trap '' HUP INT QUIT TERM USR1 USR2; while read -r line; do last=$line; done; exec "$@" $last`;

export class Keeper {
  readonly #shell: ChildProcess;
  #told: string | undefined;

  /** May throw, or call `onError`, if it cannot be started. */
  constructor(leaseId: string, lockFd: number | undefined, endsJob: boolean, onError: (error: Error) => void) {
    const program = [process.execPath, join(__dirname, 'keeper-main.js'), leaseId, endsJob ? 'end' : 'wait'];
    this.#shell = spawn('/bin/sh', ['-c', SCRIPT, 'vramkit-keeper', ...program], {
      stdio: ['pipe', 'ignore', 'ignore', lockFd ?? 'pipe'],
      detached: true,
      cwd: '/',
      env: { LD_LIBRARY_PATH: process.env.LD_LIBRARY_PATH, ELECTRON_RUN_AS_NODE: '1' },
    });
    this.#shell.on('error', onError).unref();
    for (const pipe of this.#shell.stdio ?? []) (pipe as Socket | null)?.on('error', () => {}).unref();
  }

  tell(members: ProcessId[]): void {
    const line = members.map(({ pid, startTicks }) => `${pid}:${startTicks ?? ''}`).join(' ');
    if (line !== this.#told) this.#shell.stdin?.write(`${line}\n`);
    this.#told = line;
  }

  dismiss(): void {
    if (this.#shell.pid !== undefined) this.#shell.kill('SIGKILL');
  }
}
