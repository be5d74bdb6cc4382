// An idle shell that works for this process. It costs far less than a second Node, and keeps nobody alive.
import { type ChildProcess, type SpawnOptions, spawn } from 'node:child_process';
import type { Socket } from 'node:net';

/** Starts `script` under `name`, which is what `ps` shows. May throw, or emit 'error', if there is no shell. */
export function startHelperShell(name: string, script: string, args: string[], options: SpawnOptions): ChildProcess {
  const shell = spawn('/bin/sh', ['-c', script, name, ...args], { cwd: '/', ...options });
  shell.unref();
  // Under Bun, not every pipe is a socket.
  for (const pipe of shell.stdio ?? []) (pipe as Socket | null)?.on('error', () => {}).unref?.();
  return shell;
}

export function dismissHelperShell(shell: ChildProcess): void {
  if (shell.pid !== undefined) shell.kill('SIGKILL');
}
