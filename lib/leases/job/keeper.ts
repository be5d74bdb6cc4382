// A keeper is a small process that keeps a lease alive for its job after the holder has exited or been killed.
//
// It starts as an idle shell that shares the lease's file lock, and the holder sends it the job's processes through a
// pipe. Only when that pipe closes does the shell run keeper-main.ts. Other processes see only that the file is still
// locked, so those in other containers or of other versions need to know nothing about keepers.
import type { ChildProcess } from 'node:child_process';
import { join } from 'node:path';
import { dismissHelperShell, type SupervisorState, startHelperShell } from '../../process/index';

const SCRIPT = `trap '' HUP INT QUIT TERM USR1 USR2; last=$1; shift
  while read -r line; do last=$line; done; exec "$@" "$last"`;
/** The list of processes must fit into one command-line argument. The keeper finds any others through their parents. */
const MOST_MEMBERS = 1000;
/**
 * The variables that the keeper needs to start and to read the same GPUs. `VRAMKIT_LEASE` would make it count as part
 * of a job.
 */
const KEPT_VARIABLE = /^(PATH|LD_LIBRARY_PATH|VRAMKIT_(?!LEASE$).*)$/;

export interface KeeperTask {
  leaseId: string;
  /** The grace with which to stop the job when its holder dies. Null if the job should keep running. */
  stopGraceMs: number | null;
}

const lineOf = (state: SupervisorState) => JSON.stringify({ ...state, members: state.members.slice(0, MOST_MEMBERS) });

export class Keeper {
  readonly #shell: ChildProcess;
  #told: string;

  /** If the shell cannot be started, this either throws or calls `onError`. */
  constructor(task: KeeperTask, lockFd: number | undefined, state: SupervisorState, onError: (error: Error) => void) {
    this.#told = lineOf(state);
    const program = [process.execPath, join(__dirname, 'keeper-main.js'), JSON.stringify(task)];
    const variables = Object.entries(process.env).filter(([name]) => KEPT_VARIABLE.test(name));
    this.#shell = startHelperShell('vramkit-keeper', SCRIPT, [this.#told, ...program], {
      stdio: ['pipe', 'ignore', 'ignore', lockFd ?? 'pipe'],
      detached: true,
      env: { ...Object.fromEntries(variables), ELECTRON_RUN_AS_NODE: '1' },
    }).on('error', onError);
  }

  tell(state: SupervisorState): void {
    const line = lineOf(state);
    if (line !== this.#told) this.#shell.stdin?.write(`${line}\n`);
    this.#told = line;
  }

  dismiss(): void {
    dismissHelperShell(this.#shell);
  }
}
