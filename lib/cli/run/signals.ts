// Hands signals on to the job exactly once.
//
// The job shares our process group, which keeps the terminal its own. So Ctrl-C, `kill -- -PGID` and systemd reach it
// directly, while `kill PID` reaches us alone, and a handler cannot tell which it was. A witness can: a `cat` in the
// same group, which dies of any signal that was sent to all.
import { type ChildProcess, spawn } from 'node:child_process';
import { readFileSync } from 'node:fs';
import type { Socket } from 'node:net';

const WINDOWS = process.platform === 'win32';
const SIGNALS: NodeJS.Signals[] = WINDOWS
  ? ['SIGINT', 'SIGBREAK']
  : ['SIGINT', 'SIGTERM', 'SIGHUP', 'SIGQUIT', 'SIGUSR1', 'SIGUSR2'];
/** A service manager signals one process after another. */
const GRACE_MS = 50;

class Witness {
  readonly #died: Promise<NodeJS.Signals | null>;
  readonly #cat: ChildProcess;

  constructor(onSignalled: (signal: NodeJS.Signals) => void) {
    // SIGQUIT would leave a core file.
    this.#cat = spawn('/bin/sh', ['-c', 'ulimit -c 0; exec cat'], { stdio: ['pipe', 'pipe', 'ignore'], cwd: '/' });
    this.#died = new Promise((resolve) =>
      this.#cat.once('exit', (_, signal) => resolve(signal)).once('error', () => resolve(null)),
    );
    void this.#died.then((signal) => signal && onSignalled(signal));
    this.#cat.unref();
    for (const pipe of [this.#cat.stdin, this.#cat.stdout]) (pipe as Socket | null)?.on('error', () => {}).unref();
  }

  /** Resolves once it has either answered or died, and so has dealt with every signal sent to it so far. */
  async ask(): Promise<void> {
    const answered = new Promise((resolve) => this.#cat.stdout?.once('data', resolve));
    this.#cat.stdin?.write('?');
    await Promise.race([answered, this.#died]);
  }
}

/** A job that has made a group of its own, as `setsid` and shells do, hears nothing that is sent to ours. */
function sharesOurGroup(pid: number): boolean {
  const groupOf = (of: number) => readFileSync(`/proc/${of}/stat`, 'latin1').split(') ').at(-1)?.split(' ')[2];
  try {
    return groupOf(pid) === groupOf(process.pid);
  } catch {
    return true;
  }
}

/** Until `handTo` is called, a signal goes to `whileWaiting`. */
export function relaySignals(whileWaiting: (signal: NodeJS.Signals) => void): { handTo(job: ChildProcess): void } {
  let job: ChildProcess | undefined;
  let witness: Witness | undefined;
  const sentToAllAt = new Map<NodeJS.Signals, number>();

  function postWitness(): void {
    witness = new Witness((signal) => {
      sentToAllAt.set(signal, performance.now());
      postWitness();
    });
  }

  async function relay(signal: NodeJS.Signals): Promise<void> {
    if (!job) return whileWaiting(signal);
    if (WINDOWS) return; // the console tells all its processes
    const heardAt = performance.now();
    await new Promise((resolve) => setTimeout(resolve, GRACE_MS));
    await witness?.ask();
    const sentToAll = (sentToAllAt.get(signal) ?? -Infinity) > heardAt - GRACE_MS;
    if (!sentToAll || !sharesOurGroup(job.pid as number)) job.kill(signal);
  }

  for (const signal of SIGNALS) process.on(signal, () => void relay(signal));
  return {
    handTo(started) {
      job = started;
      if (!WINDOWS) postWitness();
    },
  };
}
