// `lease.spawn`: one of several programs under a lease that the caller holds.
import type { ChildProcess, SpawnOptions } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { VramkitError } from '../errors';
import type { HeldLease, OpenPool } from '../leases/index';
import { Supervisor } from '../process/index';
import { checkCommand, startCommand } from '../start-command';
import { Command } from './command';
import { checkCommandLine, environmentFor, withLock } from './spawn';
import { StopOptions } from './stop-options';
import { warnOfUnreadOutput } from './unread-output';

export async function spawnUnder(
  pool: OpenPool,
  held: HeldLease,
  command: string,
  args: readonly string[],
  given: SpawnOptions,
): Promise<ChildProcess> {
  checkCommandLine({ command, args, options: given });
  const stopOptions = new StopOptions(given);
  const options = stopOptions.others;
  checkCommand(command, options);
  // By this variable a stop finds the program's own processes, and spares the lease's other programs.
  const variable = { name: 'VRAMKIT_PROGRAM', value: randomUUID() };
  const env = { ...(await environmentFor(pool, held, command, options)), [variable.name]: variable.value };
  held.entryTo('start a program');
  if (pool.isDrained || held.processes?.supervisor.reason)
    throw new VramkitError('SPAWN_FAILED', 'cannot start a program: the job under this lease has been stopped.');
  given.signal?.throwIfAborted();

  const child = await startCommand(command, args, { ...options, env, stdio: withLock(options.stdio, held.lockFd) });
  held.attachProgram(child);
  const supervisor = new Supervisor({ marks: { variable } });
  supervisor.addCommand(child);
  const program = new Command(child, supervisor, { graceMs: held.grant.graceMs, killSignal: stopOptions.killSignal });
  held.commands.add(program);
  const over = new Promise<void>((resolve) => {
    child.once('exit', async () => {
      const remaining = supervisor.find().length > 0 ? await program.settleTheRest() : [];
      // What it has left behind can be stopped for as long as the lease lasts.
      if (remaining.length > 0) await held.follow();
      program.disown();
      supervisor.letGo();
      held.commands.delete(program);
      resolve();
    });
  });
  stopOptions.applyTo(program, over);
  warnOfUnreadOutput(child, held.warn);
  return child;
}
