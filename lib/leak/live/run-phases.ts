// The course of a live run: baseline, load, the last answers, the cool-down, and one more reading.
import { formatDuration } from '../../text/quantities';
import { IDLE_BYTES } from '../absence';
import type { Spell } from '../check-options';
import { OpenLoop } from '../load/open-loop';
import type { LeakProgress } from '../options';
import type { Plan } from '../plan';
import { traceOf } from '../recording';
import { pauseUntil, repeat } from '../waiting';
import { type Card, departure, readingOf } from './cards';
import type { Gauge } from './gauge';
import { type Metrics, readMetrics } from './metrics-page';
import { watchPeak } from './peak';
import type { Recorder } from './recorder';
import { ServerWatch } from './server-watch';
import type { Subject } from './subject';
import { Turnover } from './turnover';

const MOST_OOMS = 5;

interface Setting {
  plan: Plan;
  gauge: Gauge;
  recorder: Recorder;
  subject: Subject | undefined;
  stop: AbortController;
  metrics: Metrics | undefined;
  baseline: Card[];
  spell: Spell;
}

export class Run {
  readonly #server: ServerWatch;
  readonly #load: OpenLoop | undefined;
  readonly #turnover = new Turnover();
  #phase: LeakProgress['phase'] = 'load';
  /** The cards as they were before the load, until one's main process is seen to leave. */
  #holders: Card[];
  #last: { atMs: number; cards: Card[] } = { atMs: 0, cards: [] };

  constructor(private readonly setting: Setting) {
    const { plan, recorder, stop, metrics, baseline } = setting;
    this.#server = new ServerWatch(recorder, metrics);
    this.#load = plan.load && new OpenLoop(plan.load, plan, stop.signal, (cause) => this.#server.answered(cause));
    this.#holders = plan.load ? baseline : [];
  }

  async perform(): Promise<void> {
    const { plan, gauge, recorder, stop, baseline, metrics } = this.setting;
    if (plan.oomMetric && metrics?.ooms === null) {
      recorder.say(
        'note',
        `The metrics page ${plan.metrics?.url.pathname} has no ${plan.oomMetric} yet. Unless it appears, the run cannot pass.`,
      );
    }
    this.#record(0, baseline);
    const over = new AbortController();
    // Apart, so that a server too busy to show its metrics delays no reading.
    const tasks = [
      this.#phases().finally(() => over.abort()),
      repeat(plan.pollMs, over.signal, () => this.#sample(over.signal)),
      repeat(plan.pollMs, over.signal, () => this.#scrape(over.signal)),
      watchPeak(gauge, recorder, over.signal),
    ];
    await Promise.all(tasks).catch(async (error) => {
      stop.abort(error);
      await Promise.allSettled(tasks);
      throw error;
    });
    if (stop.signal.aborted) this.#explainStop();
    else await this.#scrape(stop.signal).then(() => this.#sample(stop.signal));
    // The last requests have been counted only now.
    this.#record(recorder.nowMs, []);
    this.#remarkOnTurnover();
    this.#remarkOnStillness();
  }

  async #phases(): Promise<void> {
    const { plan, recorder, stop } = this.setting;
    if (!this.#load) return pauseUntil(recorder.startMs + plan.durationMs, stop.signal);
    await this.#load.send();
    recorder.mark('load-end');
    this.#phase = 'draining';
    await this.#load.drain();
    this.#phase = 'cooldown';
    await pauseUntil(performance.now() + plan.cooldownMs, stop.signal);
    if (!stop.signal.aborted) recorder.mark('rest-end');
  }

  async #sample(signal: AbortSignal): Promise<void> {
    const { gauge, recorder, subject } = this.setting;
    const look = await gauge.read(signal).catch(() => null);
    // What a process gives back by ending is no evidence.
    if (!look || subject?.ending()) return;
    const { cards, doubt, note } = look;
    if (doubt) recorder.say('doubt', doubt, 'reading');
    if (note) recorder.say('note', note);
    const evidence = departure(this.#holders, cards);
    if (evidence) {
      this.#holders = [];
      recorder.restart(this.#last.atMs, evidence);
    }
    this.#record(recorder.nowMs, cards);
  }

  async #scrape(signal: AbortSignal): Promise<void> {
    const { plan, stop } = this.setting;
    if (!plan.metrics) return;
    const metrics = await readMetrics(plan.metrics, plan.oomMetric, signal).catch(() => null);
    if (!signal.aborted) this.#server.scraped(metrics);
    if ((this.#server.ooms ?? 0) >= MOST_OOMS) stop.abort();
  }

  #record(atMs: number, measured: Card[]): void {
    const { plan, recorder } = this.setting;
    const [cards, requests] = [measured.map(readingOf), this.#load?.tally.report()];
    recorder.add({ type: 'sample', atMs, cards, requests, ooms: plan.oomMetric ? this.#server.ooms : undefined });
    if (cards.length > 0) this.#last = { atMs, cards: measured };
    if (this.#phase === 'load' && atMs >= plan.limits.warmupMs) this.#turnover.see(atMs, measured);
    plan.onProgress?.({
      phase: this.#phase === 'load' && atMs < plan.limits.warmupMs ? 'warmup' : this.#phase,
      elapsedMs: atMs,
      plannedMs: plan.durationMs + (this.#load ? plan.cooldownMs : 0),
      cards: this.#last.cards.map(({ label, usedBytes, totalBytes }) => ({ label, usedBytes, totalBytes })),
      requests: requests ?? null,
    });
  }

  #explainStop(): void {
    const { plan, recorder, subject } = this.setting;
    const [ending, ooms] = [subject?.ending(), this.#server.ooms ?? 0];
    const stopped = `The run stopped after ${formatDuration(recorder.nowMs)}`;
    if (ooms >= MOST_OOMS) recorder.say('note', `${stopped}: the server had run out of memory ${ooms} times.`);
    else if (!ending || plan.stopSignal?.aborted)
      recorder.say('doubt', `${stopped}: it was interrupted. Let it run to its end.`);
    else recorder.say(ending.clean && !this.#load ? 'note' : 'doubt', `${stopped}: ${ending.how}.`);
  }

  /** A program that uses a GPU always holds something there. A function may have freed all between two readings. */
  get #isProgram(): boolean {
    return this.setting.plan.service !== undefined || !this.#load;
  }

  #remarkOnTurnover(): void {
    const { recorder, subject, spell } = this.setting;
    const doubt = this.#turnover.doubt(subject?.ending()?.clean ?? false, spell);
    if (doubt && this.#isProgram) recorder.say('doubt', doubt, 'restart');
  }

  #remarkOnStillness(): void {
    const { recorder, plan } = this.setting;
    const { series, loadEndMs } = recorder.recording;
    const judged = series.map((one) => traceOf(one).between(plan.limits.warmupMs, loadEndMs ?? Infinity));
    const isIdle = judged.some(({ length }) => length > 1) && judged.every((one) => (one.peakBytes ?? 0) < IDLE_BYTES);
    const levels = series.map(({ usedBytes, peakBytes }) =>
      new Set(usedBytes.values).add(peakBytes ?? usedBytes.values[0] ?? 0),
    );
    if (isIdle && this.#isProgram) {
      const problem = 'No memory was in use at any reading under load: the program is not on what was watched';
      const remedy = 'Check that it uses the GPU and stays up, and that the test runs on its machine';
      recorder.say('doubt', `${problem}. ${remedy}.`);
    } else if (series.some(({ usedBytes }) => usedBytes.length > 1) && levels.every(({ size }) => size === 1)) {
      recorder.say('note', 'The readings never changed: make sure that the load reaches what was watched.');
    }
  }
}
