import { SingleBar } from 'cli-progress';
import type { BuildProgress } from '../../builds/types';
import { formatBytes } from '../../text/quantities';
import { isLive, remark } from '../terminal';

function announce({ key, phase, asset }: BuildProgress): string {
  if (phase === 'wait') return `waiting for another installer of ${key}`;
  if (phase === 'check') return `launching ${key}`;
  return `${phase === 'download' ? 'downloading' : 'unpacking'} ${asset}`;
}

/** Shows progress on standard error: a line for each step and, on a terminal, a bar under a download. */
class ProgressView {
  #step = '';
  #bar: SingleBar | undefined;
  #totalBytes: number | null = null;

  readonly update = (progress: BuildProgress): void => {
    const { phase, receivedBytes, totalBytes } = progress;
    const step = announce(progress);
    if (step !== this.#step) {
      this.say(step);
      this.#step = step;
    }
    // A pin need not give the size; the server then does, after the bar has started.
    if (totalBytes !== this.#totalBytes) this.stop();
    if (phase === 'download' && !this.#bar && isLive(process.stderr)) this.#startBar(receivedBytes ?? 0, totalBytes);
    this.#bar?.update(receivedBytes ?? 0);
  };

  /** A remark that does not run into the bar. */
  say(message: string): void {
    this.stop();
    remark(message);
  }

  stop(): void {
    this.#bar?.stop();
    this.#bar = undefined;
  }

  #startBar(receivedBytes: number, totalBytes: number | null): void {
    this.#totalBytes = totalBytes;
    this.#bar = new SingleBar({
      stream: process.stderr,
      format: totalBytes === null ? '  {value}' : '  {bar} {percentage}%  {value} of {total}',
      formatValue: (value, _options, type) => (type === 'percentage' ? String(value) : formatBytes(value)),
      barCompleteChar: '█',
      barIncompleteChar: '░',
      barsize: 30,
      clearOnComplete: true,
      // Otherwise it turns the terminal's wrapping off, and a kill leaves it so.
      linewrap: true,
    });
    this.#bar.start(totalBytes ?? Number.MAX_SAFE_INTEGER, receivedBytes);
  }
}

/** Runs a long action with a view of its progress. Ctrl-C lets it tidy up, and then ends the process as usual. */
export async function showingProgress<T>(action: (view: ProgressView, signal: AbortSignal) => Promise<T>): Promise<T> {
  const view = new ProgressView();
  const controller = new AbortController();
  const interrupt = (name: NodeJS.Signals) => controller.abort(name);
  process.once('SIGINT', interrupt).once('SIGTERM', interrupt);
  try {
    return await action(view, controller.signal);
  } finally {
    view.stop();
    process.off('SIGINT', interrupt).off('SIGTERM', interrupt);
    if (controller.signal.aborted) process.kill(process.pid, controller.signal.reason);
  }
}
