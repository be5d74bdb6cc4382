// Hands signals on to the job exactly once.
//
// The job shares our process group, which keeps the terminal its own. So Ctrl-C, `kill -- -PGID` and systemd reach it
// directly, while `kill PID` reaches us alone, and a handler cannot tell which it was. A witness can: an idle shell in
// the same group, which reports any signal that was sent to all.
import { type ChildProcess, spawn } from 'node:child_process';
import type { Socket } from 'node:net';
import { createInterface, type Interface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Cancellation, JobControl } from '../../leases/index';
import { processTable } from '../../process/index';

const WINDOWS = process.platform === 'win32';
const SIGNALS: NodeJS.Signals[] = WINDOWS
  ? ['SIGINT', 'SIGBREAK']
  : ['SIGINT', 'SIGTERM', 'SIGHUP', 'SIGQUIT', 'SIGUSR1', 'SIGUSR2'];
/** A service manager signals one process after another. */
const GRACE_MS = 50;
/** A job that outlives a SIGHUP by this long took it as a reload. */
const HANG_UP_MS = 2000;

/** Prints the name of each signal, and an empty line for each line that it reads. SIGQUIT must leave no core file. */
const WITNESS = `ulimit -c 0
  for name in INT TERM HUP QUIT USR1 USR2; do trap "echo SIG$name; hit=1" $name; done
  while :; do if read -r line; then echo; elif [ -z "$hit" ]; then exit; fi; hit=; done`;

class Witness {
  readonly #shell: ChildProcess;
  readonly #lines: Interface | undefined;
  readonly #gone: Promise<unknown>;

  /** `onDeath` is for a signal that came before the shell was ready for it. */
  constructor(onSignal: (signal: NodeJS.Signals) => void, onDeath: () => void) {
    const shell = spawn('/bin/sh', ['-c', WITNESS, 'vramkit-witness'], { stdio: ['pipe', 'pipe', 'ignore'], cwd: '/' });
    this.#shell = shell;
    this.#gone = new Promise((resolve) => shell.once('exit', resolve).once('error', resolve));
    shell.once('exit', (_, signal) => {
      if (!signal) return;
      onSignal(signal);
      onDeath();
    });
    this.#lines = shell.stdout ? createInterface(shell.stdout) : undefined;
    this.#lines?.on('line', (line) => line && onSignal(line as NodeJS.Signals));
    shell.unref();
    for (const pipe of [shell.stdin, shell.stdout]) (pipe as Socket | null)?.on('error', () => {}).unref();
  }

  /** Resolves once it has either answered or died, and so has dealt with every signal sent to it so far. */
  async ask(): Promise<void> {
    const answered = new Promise<void>((resolve) => {
      const onLine = (line: string) => {
        if (line !== '') return;
        this.#lines?.off('line', onLine);
        resolve();
      };
      this.#lines?.on('line', onLine);
    });
    this.#shell.stdin?.write('\n');
    // The job may be gone by now, and the answer must still be waited for.
    this.#shell.ref();
    await Promise.race([answered, this.#gone]);
    this.#shell.unref();
  }
}

/** A job that has made a group of its own, as `setsid` and shells do, hears nothing that is sent to ours. */
function sharesOurGroup(pid: number): boolean {
  try {
    const table = processTable();
    return table.info(pid)?.group === table.info(process.pid)?.group;
  } catch {
    return true;
  }
}

export interface SignalRelay extends Required<Pick<JobControl, 'onStart' | 'cancellations' | 'wasCancelled'>> {
  /** The job has ended, and is to be queued again. */
  backToWaiting(): void;
}

/** Until the job has started, a signal goes to `whileWaiting`. One that is `harmless` is handed on, and cancels nothing. */
export function relaySignals(whileWaiting: (signal: NodeJS.Signals) => void, harmless: NodeJS.Signals[]): SignalRelay {
  let job: ChildProcess | undefined;
  let cancelledUntil = -Infinity;
  let witness: Witness | undefined;
  const sentToAllAt = new Map<NodeJS.Signals, number>();
  const heard: Promise<Cancellation>[] = [];

  function postWitness(): void {
    witness = new Witness((signal) => sentToAllAt.set(signal, performance.now()), postWitness);
  }

  async function relay(signal: NodeJS.Signals, to: ChildProcess): Promise<Cancellation> {
    const heardAt = performance.now();
    await sleep(GRACE_MS);
    await witness?.ask();
    const sentToAll = (sentToAllAt.get(signal) ?? -Infinity) > heardAt - GRACE_MS;
    const reached = (pid: number) => sentToAll && sharesOurGroup(pid);
    if (!reached(to.pid as number)) to.kill(signal);
    return { signal, reached };
  }

  for (const signal of SIGNALS) {
    process.on(signal, () => {
      // On Windows the console tells all its processes.
      const relayed = job && !WINDOWS ? relay(signal, job) : undefined;
      if (harmless.includes(signal)) return;
      const lastsMs = signal === 'SIGHUP' ? HANG_UP_MS : Infinity;
      if (!signal.startsWith('SIGUSR')) cancelledUntil = Math.max(cancelledUntil, performance.now() + lastsMs);
      if (!job) whileWaiting(signal);
      if (relayed) heard.push(relayed);
    });
  }
  return {
    onStart(started) {
      job = started;
      if (!WINDOWS && !witness) postWitness();
    },
    backToWaiting() {
      job = undefined;
      heard.length = 0;
    },
    wasCancelled: () => performance.now() < cancelledUntil,
    async cancellations() {
      // The job can die of a signal to the group before we have heard it.
      await sleep(GRACE_MS);
      return Promise.all(heard);
    },
  };
}
