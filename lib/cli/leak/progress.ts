import { SingleBar } from 'cli-progress';
import type { LeakProgress, LeakTestOptions } from '../../leak/options';
import { formatBytes, formatDuration } from '../../text/quantities';
import { isLive, remark } from '../terminal';

const SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP'] as const;

type Hooks = Pick<LeakTestOptions, 'onProgress' | 'onNote' | 'stopSignal'>;

function statusOf({ phase, elapsedMs, plannedMs, cards, requests }: LeakProgress): string {
  const parts = [
    `${phase} ${formatDuration(Math.round(elapsedMs / 1000) * 1000)} of ${formatDuration(plannedMs)}`,
    cards.map(({ usedBytes }) => formatBytes(usedBytes)).join(' | ') || 'not on a card',
    ...(requests ? [`${requests.passed} passed, ${requests.failed} failed`] : []),
  ];
  return parts.join(' · ');
}

/** Runs the test with its notes on standard error and, on a terminal, a bar. Ctrl-C ends it with a report. */
export async function showingProgress<T>(action: (hooks: Hooks) => Promise<T>): Promise<T> {
  const stop = new AbortController();
  let bar: SingleBar | undefined;
  const clear = () => {
    bar?.stop();
    bar = undefined;
  };
  const listen = (method: 'on' | 'off') => {
    for (const name of SIGNALS) process[method](name, interrupt);
  };
  const interrupt = () => stop.abort();
  listen('on');
  try {
    return await action({
      stopSignal: stop.signal,
      onNote(message) {
        clear();
        remark(message);
      },
      onProgress(progress) {
        if (!isLive(process.stderr)) return;
        const [done, status] = [Math.min(1, progress.elapsedMs / progress.plannedMs), statusOf(progress)];
        if (bar) return bar.update(done, { status });
        bar = new SingleBar({
          stream: process.stderr,
          format: ({ barsize = 0 }, { progress: share }, { status: text }) =>
            `${'█'.repeat(share * barsize).padEnd(barsize, '░')} ${text}`.slice(0, (process.stderr.columns || 80) - 1),
          barsize: 16,
          clearOnComplete: true,
          // Otherwise it turns the terminal's wrapping off, and a kill leaves it so.
          linewrap: true,
        });
        bar.start(1, done, { status });
      },
    });
  } finally {
    clear();
    listen('off');
  }
}
