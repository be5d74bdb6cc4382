// A model that a child process serves.
import { setTimeout as sleep } from 'node:timers/promises';
import type { RunningJob } from '../../jobs/index';
import { type LeasedProcess, markExternal } from '../../leases/index';
import { checkCommand } from '../../start-command';
import { checkArgs, checkStopCommand, type ServerSettings } from '../options';
import type { ModelServer } from '../types';
import type { Ask, HealthFailure, Instance, Starting } from './instance';
import { checkHealth, HOST, NO_ANSWER, reservePort } from './loopback';
import { runStopCommand } from './stop-command';

const DEFAULT_GRACE_MS = 3000;
const KEPT_CHARACTERS = 4000;
const HEALTH_TIMEOUT_MS = 10_000;
const LONGEST_PAUSE_MS = 200;
/** How long a server's exit, or the last of its output, may take to be reported. */
const REPORT_MS = 500;

export async function startServer(settings: ServerSettings, ask: Ask, key: string): Promise<Starting> {
  const { command, cwd, env, stop, graceMs = DEFAULT_GRACE_MS } = settings;
  const { port, free } = await reservePort();
  try {
    const surroundings = { cwd, env: { ...process.env, ...env } };
    const stopCommand = typeof stop === 'function' ? checkStopCommand(stop({ port }), 'stop()') : stop;
    // A server that could not be stopped would keep its memory for ever, so it is not started.
    if (stopCommand) checkCommand(stopCommand[0], surroundings);
    const job = await ask.pool.spawnWith(
      {
        request: { ...ask.request, key, graceMs },
        command,
        args: checkArgs(settings.args({ port }), 'args()'),
        // In a session of its own, a server does not get the terminal's Ctrl-C, so its running calls can still end.
        options: { ...surroundings, stdio: ['ignore', 'pipe', 'pipe'], detached: process.platform !== 'win32' },
      },
      {
        terms: ask.terms,
        stopGraceMs: graceMs,
        leavesNothing: true,
        onEvent: ({ kind }) => kind === 'starting' && free(),
      },
    );
    if (stopCommand) markExternal(job.child.lease, true);
    return new Server(job, port, settings, stopCommand);
  } finally {
    free();
  }
}

class Server implements Starting {
  readonly #job: RunningJob;
  readonly #child: LeasedProcess;
  readonly #port: number;
  readonly #settings: ServerSettings;
  readonly #stopCommand: [string, ...string[]] | undefined;
  readonly #exited: Promise<unknown>;
  readonly #outputEnded: Promise<unknown>;
  readonly #gone = new AbortController();
  #output = '';
  #confirming: Promise<void> | undefined;
  #healthFailure: string | null = null;

  constructor(job: RunningJob, port: number, settings: ServerSettings, stopCommand?: [string, ...string[]]) {
    const { child } = job;
    this.#stopCommand = stopCommand;
    this.#job = job;
    this.#child = child;
    this.#port = port;
    this.#settings = settings;
    for (const stream of [child.stdout, child.stderr]) {
      stream?.setEncoding('utf8').on('data', (text: string) => {
        this.#output = (this.#output + text).slice(-KEPT_CHARACTERS);
        settings.onOutput?.(text);
      });
    }
    this.#outputEnded = new Promise((resolve) => child.once('close', resolve));
    this.#exited = new Promise((resolve) => child.once('exit', resolve));
    child.once('exit', () => this.#gone.abort(new Error(`its server ${howEnded(child)}.`)));
  }

  get lease() {
    return this.#child.lease;
  }

  output(): string {
    return this.#output;
  }

  healthFailure(): string | null {
    return this.#healthFailure;
  }

  async ready({ cancelled, timedOut }: Parameters<Starting['ready']>[0]): Promise<Instance> {
    const signal = AbortSignal.any([cancelled, timedOut, this.#gone.signal]);
    for (let pauseMs = 5; ; pauseMs = Math.min(1.2 * pauseMs, LONGEST_PAUSE_MS)) {
      if (!(await this.#checkHealth(HEALTH_TIMEOUT_MS, signal)) && !signal.aborted) return this.#instance();
      await sleep(pauseMs, undefined, { signal }).catch(() => {});
      if (!signal.aborted) continue;
      await this.#stop().catch(() => {}); // the reason why it did not load matters more
      await this.#lastOutput();
      throw signal.reason;
    }
  }

  #instance(): Instance {
    const port = this.#port;
    const model: ModelServer = Object.freeze({ url: `http://${HOST}:${port}`, port, pid: this.#child.pid as number });
    return {
      model,
      lease: this.lease,
      unload: () => this.#stop(),
      poolClosed: this.#job.poolClosed,
      onExit: (listener) => this.#child.once('exit', () => listener(howEnded(this.#child), this.#lastOutput())),
      // Calls that fail together share one check.
      confirmAlive: () => (this.#confirming ??= this.#confirmAlive()),
      checkHealth: () => this.#checkHealth(HEALTH_TIMEOUT_MS, this.#gone.signal),
      output: () => this.#output,
    };
  }

  async #confirmAlive(): Promise<void> {
    if (await this.#checkHealth(REPORT_MS, this.#gone.signal)) await within(REPORT_MS, this.#exited);
    this.#confirming = undefined;
  }

  async #lastOutput(): Promise<string> {
    await within(REPORT_MS, this.#outputEnded);
    return this.#output;
  }

  async #checkHealth(timeoutMs: number, signal: AbortSignal): Promise<HealthFailure | null> {
    const stop = new AbortController();
    const abort = () => stop.abort();
    const timer = setTimeout(abort, signal.aborted ? 0 : timeoutMs);
    signal.addEventListener('abort', abort);
    const { health = '/health' } = this.#settings;
    const failure = await checkHealth(this.#port, health, stop.signal);
    signal.removeEventListener('abort', abort);
    clearTimeout(timer);
    const message = failure && `http://${HOST}:${this.#port}${health} ${failure}`;
    if (!signal.aborted) this.#healthFailure = message;
    return message === null ? null : { message, isSilent: failure === NO_ANSWER };
  }

  async #stop(): Promise<void> {
    const { cwd, env } = this.#settings;
    const hadExited = this.#gone.signal.aborted;
    try {
      if (this.#stopCommand) await runStopCommand(this.#stopCommand, { cwd, env: { ...process.env, ...env } });
    } catch (error) {
      // The server may have outlived its command, so `stop` is run in any case. Usually it then finds nothing to stop.
      if (!hadExited) throw error;
    } finally {
      await Promise.all([this.#job.command.stop(), this.#exited, this.#job.ended]);
    }
  }
}

function howEnded({ signalCode, exitCode }: LeasedProcess): string {
  return signalCode ? `was ended by ${signalCode}` : `exited with status ${exitCode}`;
}

function within(ms: number, event: Promise<unknown>): Promise<unknown> {
  return Promise.race([event, sleep(ms, undefined, { ref: false })]);
}
