// The process that a run watches: one that it was shown, or one that it starts and ends.
import { randomUUID } from 'node:crypto';
import { VramkitError } from '../../errors';
import { identify, isRunning, Supervisor } from '../../process/index';
import { startCommand } from '../../start-command';

const GRACE_MS = 10_000;

export interface Subject {
  pid: number;
  /** Null while it runs. `clean` only if it is known to have succeeded. */
  ending(): { how: string; clean: boolean } | null;
  close(): Promise<void>;
}

export function attachTo(pid: number): Subject {
  const target = identify(pid);
  if (!isRunning(target)) throw new VramkitError('TARGET_UNAVAILABLE', `there is no process ${pid}`);
  return {
    pid,
    ending: () => (isRunning(target) ? null : { how: `process ${pid} ended, and may have crashed`, clean: false }),
    close: async () => {},
  };
}

export async function launch([program = '', ...args]: readonly string[]): Promise<Subject> {
  // By this variable a process is still known as the command's after its parent has ended.
  const variable = { name: 'VRAMKIT_LEAK_RUN', value: randomUUID() };
  const env = { ...process.env, [variable.name]: variable.value };
  // Standard output is the report's.
  const child = await startCommand(program, args, { env, stdio: ['inherit', 2, 2] });
  const supervisor = new Supervisor({ marks: { variable } });
  supervisor.addCommand(child);
  const pid = child.pid as number;
  const ending = () => {
    if (child.signalCode) return { how: `${program} was ended by ${child.signalCode}`, clean: false };
    if (child.exitCode === null) return null;
    return { how: `${program} exited with status ${child.exitCode}`, clean: child.exitCode === 0 };
  };
  return {
    pid,
    ending,
    close: async () => (ending()?.clean ? undefined : supervisor.stop({ reason: 'cancelled', graceMs: GRACE_MS })),
  };
}
