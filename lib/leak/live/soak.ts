// Sets a live run up and takes it down again, however it ends.
import { setMaxListeners } from 'node:events';
import { VramkitError } from '../../errors';
import type { Spell } from '../check-options';
import { prepareOutput } from '../files/output-file';
import { withoutPassword } from '../load/endpoint';
import { causeOf } from '../load/failure';
import type { Plan } from '../plan';
import type { Recording } from '../recording';
import { openGauge } from './gauge';
import { checkHealth } from './health';
import { type Metrics, readMetrics } from './metrics-page';
import { Recorder } from './recorder';
import { Run } from './run-phases';
import { attachTo, launch, type Subject } from './subject';

const SUBJECT_CHECK_MS = 50;

export async function soak(plan: Plan, spell: Spell): Promise<Recording> {
  const { signal, stopSignal, command, pid, record } = plan;
  if (record !== undefined) prepareOutput(record, spell('record'));

  // Each reason to end early aborts this. Until the run has begun, the reason is the error that the caller gets.
  const stop = new AbortController();
  setMaxListeners(0, stop.signal);
  const unstarted = (why: string) => stop.abort(new VramkitError('TARGET_UNAVAILABLE', `${why} before the test began`));
  const interrupt = () => unstarted('stopped');
  for (const outer of [signal, stopSignal]) outer?.addEventListener('abort', interrupt);
  if (signal?.aborted || stopSignal?.aborted) interrupt();

  let subject: Subject | undefined;
  let recorder: Recorder | undefined;
  const watchSubject = setInterval(() => {
    const ending = subject?.ending();
    if (ending) unstarted(ending.how);
  }, SUBJECT_CHECK_MS);
  try {
    const gauge = await openGauge(plan, () => subject?.pid, stop.signal);
    subject = command ? await launch(command) : pid === undefined ? undefined : attachTo(pid);
    await checkHealth(plan, command ? plan.startTimeoutMs : 0, stop.signal);
    const metrics = await firstMetrics(plan, stop.signal);
    const baseline = await gauge.read(stop.signal);

    // Only now, so that a test that cannot start leaves an earlier recording as it was.
    recorder = new Recorder(plan, gauge.simulated);
    for (const note of [...plan.notes, ...gauge.notes]) recorder.say('note', note);
    const remedy = `On Windows, in WSL2 and in containers the driver often cannot tell: try ${spell('wholeCard')}.`;
    if (pid && baseline.length === 0) recorder.say('note', `Process ${pid} is on no card yet. ${remedy}`);
    await new Run({ plan, gauge, recorder, subject, stop, metrics, baseline }).perform();
    if (recorder.recording.series.length === 0) {
      recorder.say('doubt', `No GPU memory was seen to belong to the process or its descendants. ${remedy}`);
    }
    recorder.mark('end');
    return recorder.recording;
  } finally {
    clearInterval(watchSubject);
    for (const outer of [signal, stopSignal]) outer?.removeEventListener('abort', interrupt);
    recorder?.close();
    await subject?.close();
    signal?.throwIfAborted();
  }
}

async function firstMetrics({ metrics, oomMetric }: Plan, signal: AbortSignal): Promise<Metrics | undefined> {
  if (!metrics) return undefined;
  try {
    return await readMetrics(metrics, oomMetric, signal);
  } catch (cause) {
    signal.throwIfAborted();
    const problem = `the metrics page ${withoutPassword(metrics.url.href)} cannot be read: ${causeOf(cause)}`;
    throw new VramkitError('TARGET_UNAVAILABLE', `${problem}. Check its address`, { cause });
  }
}
