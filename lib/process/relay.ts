// Hears the signals that are meant for a job, and finds out whether the job has had them already.
//
// The job shares our process group, which keeps the terminal its own. So Ctrl-C, `kill -- -PGID` and systemd reach it
// directly, while `kill PID` reaches us alone, and a handler cannot tell which it was. A witness can: an idle shell in
// the same group, which reports any signal that was sent to all.
import type { ChildProcess } from 'node:child_process';
import { type Clock, systemClock } from './clock';
import { dismissHelperShell, startHelperShell } from './helper-shell';
import { processTable } from './table';

const WINDOWS = process.platform === 'win32';
const SIGNALS: NodeJS.Signals[] = WINDOWS
  ? ['SIGINT', 'SIGBREAK']
  : ['SIGINT', 'SIGTERM', 'SIGHUP', 'SIGQUIT', 'SIGUSR1', 'SIGUSR2'];
/** A signal to many processes reaches them within this time, also from a service manager that tells one after another. */
export const SIGNAL_SPREAD_MS = 50;
/** A witness that is silent for this long, as when it is suspended, has seen nothing. */
const ANSWER_MS = 1000;

/** Prints the name of each signal, and an empty line for each line that it reads. SIGQUIT must leave no core file. */
const WITNESS = `ulimit -c 0
  for name in INT TERM HUP QUIT USR1 USR2; do trap "echo SIG$name; hit=1" $name; done
  while :; do if read -r line; then echo; elif [ -z "$hit" ]; then exit; fi; hit=; done`;

/** Says whether a signal has reached a process without our help. */
export type Reached = (pid: number) => boolean;

export class SignalRelay {
  readonly #clock: Clock;
  readonly #sentToAllAtMs = new Map<string, number>();
  /** One for each question that the witness has not answered yet. */
  readonly #awaitedAnswers: (() => void)[] = [];
  #witness: ChildProcess | undefined;
  #isClosed = false;

  /** It installs handlers for the whole process, so it is for one that does nothing but run one job. */
  constructor(onSignal: (signal: NodeJS.Signals, reached: Promise<Reached>) => void, clock = systemClock) {
    this.#clock = clock;
    for (const signal of SIGNALS) process.on(signal, () => onSignal(signal, this.#whomItReached(signal)));
  }

  /** Call it once the job runs. If the witness cannot be started, the job may hear a signal twice, and misses none. */
  startWitness(): void {
    if (WINDOWS || this.#witness || this.#isClosed) return;
    try {
      const witness = startHelperShell('vramkit-witness', WITNESS, [], { stdio: ['pipe', 'pipe', 'ignore'] });
      this.#witness = witness.on('error', () => {}).once('exit', (_, signal) => this.#onExit(signal));
      // Each line is written at once, and is far too short to be split.
      witness.stdout?.on('data', (lines: Buffer) => {
        for (const line of lines.toString().split('\n').slice(0, -1)) this.#onLine(line);
      });
    } catch {}
  }

  close(): void {
    this.#isClosed = true;
    if (this.#witness) dismissHelperShell(this.#witness);
  }

  #onLine(line: string): void {
    if (line === '') this.#awaitedAnswers.shift()?.();
    else this.#sentToAllAtMs.set(line, this.#clock.now());
  }

  /** A signal that comes before the shell has set its traps kills it, which is as good as a report. */
  #onExit(signal: NodeJS.Signals | null): void {
    if (signal) this.#onLine(signal);
    for (const answer of this.#awaitedAnswers.splice(0)) answer();
    this.#witness = undefined;
    if (signal) this.startWitness();
  }

  async #whomItReached(signal: NodeJS.Signals): Promise<Reached> {
    // On Windows the console tells all its processes.
    if (WINDOWS) return () => true;
    if (!this.#witness) return () => false;
    const heardAtMs = this.#clock.now();
    await this.#clock.sleep(SIGNAL_SPREAD_MS);
    await this.#askWitness();
    const wasSentToAll = (this.#sentToAllAtMs.get(signal) ?? -Infinity) > heardAtMs - SIGNAL_SPREAD_MS;
    return (pid) => wasSentToAll && sharesOurGroup(pid);
  }

  /** Resolves once it has answered or died, and so has reported every signal that it was sent so far. */
  async #askWitness(): Promise<void> {
    const witness = this.#witness;
    if (!witness?.stdin) return;
    const answered = new Promise<void>((resolve) => this.#awaitedAnswers.push(resolve));
    witness.stdin.write('\n');
    // The job may be gone by now, and the answer must still be waited for.
    witness.ref();
    await Promise.race([answered, this.#clock.sleep(ANSWER_MS, { ref: false })]);
    if (this.#awaitedAnswers.length === 0) witness.unref();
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
