// Runs a job as this process's only work, so that to the caller this process seems to be the job, as `timeout` does.
// The runner of a detached job is such a process too, whose standard output is the job's log.
import type { SpawnOptions } from 'node:child_process';
import { codeOf, emitWarning, VramkitError, type Warning } from '../errors';
import { pinFolder } from '../find-command';
import { type LeaseRequest, LOCK_FD, openPool, type PoolOptions } from '../leases/index';
import {
  adoptOrphans,
  endChildrenWithUs,
  firstMangledArgument,
  isUnderNohup,
  mangledVariables,
  SIGNAL_SPREAD_MS,
  SignalRelay,
  showInterruptToShell,
  statusOfSignal,
  systemClock,
  takeInheritedDescriptors,
} from '../process/index';
import { lacksFolder } from '../start-command';
import { printable } from '../text/printable';
import { takeRunnerTask } from './detach';
import { HELPERS_AFTER_MS, Job, type JobOptions, JobStopped } from './job';
import { Listing } from './listing';
import { OUR_FAILURE, TIMED_OUT } from './record';
import { newJobId } from './store/folder';
import type { JobEvent, TryEnd } from './types';

/** Once the job has ended, nothing of ours may keep this process for longer than this. */
const EXIT_WITHIN_MS = 1000;

interface ForegroundJob extends Pick<JobOptions, 'retries' | 'preemptible' | 'timeMs' | 'onEvent'> {
  request: LeaseRequest & { label: string };
  /** `command` and `args` must be the last words of this process's own command line, and `flags` those before. */
  flags: string[];
  command: string;
  args: string[];
}

/** The status to exit with for a job that could not be started. */
export function statusOfFailure(error: unknown): number {
  if (codeOf(error) === 'ACQUIRE_TIMEOUT') return TIMED_OUT;
  if (codeOf(error) !== 'SPAWN_FAILED' || lacksFolder(error)) return OUR_FAILURE;
  return codeOf((error as Error).cause) === 'ENOENT' ? 127 : 126;
}

/** Node reads its arguments and variables as UTF-8, and has replaced any other byte before we see it. */
export function checkEncoding(args: string[], warn: (warning: Warning) => void): void {
  const position = firstMangledArgument(args.length + 1);
  if (position >= 0) {
    const what = position === 0 ? "the command's name" : `the command's argument ${position}`;
    throw new VramkitError(
      'INVALID_OPTION',
      `${what} is not UTF-8, and Node cannot hand it on unchanged. Write the command into a script, and run that.`,
    );
  }
  for (const name of mangledVariables()) {
    const message = `the variable ${printable(name)} is not UTF-8, so the job does not get it unchanged. Set it within the job's own script`;
    warn({ code: 'VARIABLE_NOT_UTF8', message });
  }
}

/** Every descriptor that the caller left open, under its own number. An outer lease's lock gives way to ours. */
function callersDescriptors(): SpawnOptions {
  const stdio: SpawnOptions['stdio'] = ['inherit', 'inherit', 'inherit'];
  for (const [fd, file] of takeInheritedDescriptors()) if (fd !== LOCK_FD || !file.includes('.lease')) stdio[fd] = fd;
  return { stdio };
}

/** Make it before this process has opened any file or stream. */
export class Foreground {
  readonly #task = takeRunnerTask();
  readonly #options = pinFolder(this.#task ? { stdio: ['ignore', 1, 1], windowsHide: true } : callersDescriptors());
  readonly #heard = new Set<NodeJS.Signals>();
  #job: Job | undefined;
  #listing: Listing | undefined;
  #end: TryEnd | 'interrupted' | 'failed' = 'failed';
  #isQueued = false;

  /** Whether this process is the runner of a detached job. */
  get isRunner(): boolean {
    return this.#task !== undefined;
  }

  /** Resolves with the status to exit with. However it settles, call `close` then. */
  async run(spec: ForegroundJob, poolOptions: PoolOptions): Promise<number> {
    checkEncoding(spec.args, poolOptions.onWarning ?? emitWarning);
    const ignoresHangUp = !this.isRunner && isUnderNohup();
    const opening = new AbortController();
    const stop = (signal: NodeJS.Signals) => {
      const reason = new JobStopped(signal);
      opening.abort(reason);
      this.#job?.stop({ reason });
    };
    const relay = new SignalRelay((signal, reached) => {
      this.#heard.add(signal);
      if (this.#job) this.#job.handOn(signal, reached);
      else if (signal !== 'SIGHUP' || !ignoresHangUp) stop(signal);
    });
    // If the caller of `run --detach` goes before it has the job's id, nobody wants the job.
    if (this.isRunner) process.once('disconnect', () => this.#isQueued || stop('SIGHUP'));
    const adopted = adoptOrphans();
    // Windows cannot hand a lock down, so there the job must not outlive us.
    const leavesNothing = process.platform === 'win32' && endChildrenWithUs();

    let status: number;
    try {
      const pool = await openPool(poolOptions, opening.signal);
      opening.signal.throwIfAborted();
      this.#listing = this.#list(spec);
      const { request, command, args, retries, preemptible, timeMs } = spec;
      const onWait: LeaseRequest['onWait'] = (standing) => {
        this.#onQueued();
        request.onWait?.(standing);
      };
      const onEvent = (event: JobEvent) => {
        this.#listing?.follow(event);
        if (event.kind === 'started') {
          this.#onQueued();
          void systemClock.sleep(HELPERS_AFTER_MS, { ref: false }).then(() => relay.startWitness());
        }
        spec.onEvent?.(event);
      };
      const ours = { id: this.#listing?.id, adopted, ignoresHangUp, onEvent, keeperDelayMs: HELPERS_AFTER_MS };
      const job = { request: { ...request, onWait }, command, args, options: this.#options };
      this.#job = new Job(pool, job, { retries, preemptible, timeMs, leavesNothing, ...ours });
      this.#listing?.control(this.#job);
      this.#end = await this.#job.result;
      ({ status } = this.#end);
    } catch (error) {
      if (!(error instanceof JobStopped)) throw error;
      this.#end = 'interrupted';
      status = statusOfSignal(error.signal);
    } finally {
      relay.close();
    }
    if (status === statusOfSignal('SIGINT')) {
      await systemClock.sleep(SIGNAL_SPREAD_MS); // The job can die of Ctrl-C before we have heard it.
      if (this.#heard.has('SIGINT')) showInterruptToShell();
    }
    return status;
  }

  /** Records that the job has ended, which lets `vramkit wait` return. */
  close(status: number): void {
    if (this.isRunner && !this.#isQueued) this.#listing?.discard();
    else this.#listing?.close(status, this.#end);
    if (this.isRunner) process.channel?.unref();
    setTimeout(() => process.exit(), EXIT_WITHIN_MS).unref();
  }

  /** A job in the foreground runs without a record where none can be written. */
  #list({ request, flags, command, args }: ForegroundJob): Listing | undefined {
    const { label, vram = 0, priority = 0, graceMs = null } = request;
    const names = { id: newJobId(), rerunOf: null, ...this.#task, label, detached: this.isRunner };
    const line = { command: [command, ...args], flags, folder: (this.#options.cwd as string | undefined) ?? null };
    try {
      return new Listing({ ...names, ...line, vramBytes: typeof vram === 'number' ? vram : null, priority, graceMs });
    } catch (error) {
      if (this.isRunner) throw error;
      return undefined;
    }
  }

  #onQueued(): void {
    if (this.isRunner && !this.#isQueued && process.connected) process.send?.('queued', () => {});
    this.#isQueued = true;
  }
}
