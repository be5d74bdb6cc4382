// Runs a definition's `stop` command.
import type { SpawnOptions } from 'node:child_process';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { startCommand } from '../../start-command';
import { formatDuration } from '../../text/quantities';

/** Docker waits 10 s for a container before it kills it. */
const TIMEOUT_MS = 30_000;
const LAST_OUTPUT_MS = 200;
const KEPT_CHARACTERS = 1000;

/** Throws, with the end of the command's standard error, unless it exits with 0 in time. */
export async function runStopCommand([command, ...args]: [string, ...string[]], options: SpawnOptions): Promise<void> {
  const child = await startCommand(command, args, {
    ...options,
    stdio: ['ignore', 'ignore', 'pipe'],
    timeout: TIMEOUT_MS,
    killSignal: 'SIGKILL',
  });
  let said = '';
  child.stderr?.setEncoding('utf8').on('data', (text: string) => {
    said = (said + text).slice(-KEPT_CHARACTERS);
  });
  const closed = new Promise((resolve) => child.once('close', resolve));
  const [status, signal] = await once(child, 'exit');
  // A process that the command leaves behind can keep its pipe open.
  if (status !== 0) await Promise.race([closed, sleep(LAST_OUTPUT_MS)]);
  child.stderr?.destroy();
  if (status === 0) return;
  const ending = signal ? `was ended by ${signal}` : `exited with status ${status}`;
  const how = child.killed ? `took longer than ${formatDuration(TIMEOUT_MS)}` : ending;
  throw new Error(`its stop command ${how}. ${said}`.trim());
}
