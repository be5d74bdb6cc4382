// Keeps a lease alive for its job's processes once the holder has exited or been killed.
//
// The keeper is an idle shell that shares the lease's lock, and hears from the holder which processes the job has. Only
// when that pipe closes does it become keeper-main.ts. Since it is the lock that lives on, readers in other containers
// and of other versions need to know nothing of this.
import type { ChildProcess } from 'node:child_process';
import { join } from 'node:path';
import { dismissHelperShell, type SupervisorState, startHelperShell } from '../../process/index';

const SCRIPT = `trap '' HUP INT QUIT TERM USR1 USR2; last=$1; shift
  while read -r line; do last=$line; done; exec "$@" "$last"`;
/** The state must fit into one argument. The keeper finds any more processes through their parents. */
const MOST_MEMBERS = 1000;
/** What the keeper needs in order to start, and to read the same GPUs. With `VRAMKIT_LEASE` it would be part of a job. */
const KEPT_VARIABLE = /^(PATH|LD_LIBRARY_PATH|VRAMKIT_(?!LEASE$).*)$/;

export interface KeeperTask {
  leaseId: string;
  /** Set for a job that is stopped when its holder dies: the grace that it then gets. */
  stopGraceMs: number | null;
}

const lineOf = (state: SupervisorState) => JSON.stringify({ ...state, members: state.members.slice(0, MOST_MEMBERS) });

export class Keeper {
  readonly #shell: ChildProcess;
  #told: string;

  /** May throw, or call `onError`, if it cannot be started. */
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
