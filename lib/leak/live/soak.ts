// Sets a live run up and takes it down again, however it ends.
import { setMaxListeners } from 'node:events';
import { VramkitError } from '../../errors';
import { checkCommand } from '../../start-command';
import { maskedUrl } from '../../text/url';
import type { Spell } from '../check-options';
import { RECORDING_OUTPUT } from '../files/journal';
import { inputsOf, type NamedFile, prepareOutput } from '../files/output-file';
import { causeOf } from '../load/failure';
import type { Plan } from '../plan';
import type { Recording } from '../recording';
import { bystanderDoubt } from './bystanders';
import { wholeCardRemedy } from './card-gauge';
import { openGauge } from './gauge';
import { checkHealth, checkUnanswered } from './health';
import { type Metrics, readMetrics } from './metrics-page';
import { Recorder } from './recorder';
import { Run } from './run-phases';
import { attachTo, launch, type Subject } from './subject';

const SUBJECT_CHECK_MS = 50;

export async function soak(plan: Plan, spell: Spell): Promise<Recording> {
  const { signal, stopSignal, command, pid, record } = plan;
  if (record !== undefined) prepareOutput([spell('record'), record], RECORDING_OUTPUT, inputsOfRun(plan));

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
    const gauge = await openGauge(plan, () => subject?.pid, spell, stop.signal);
    let metrics: Metrics | undefined;
    const before = command && plan.wholeCard ? (await gauge.read(stop.signal)).cards : [];
    // A command is not started if nothing of it could be seen. It is still checked, because the report names it.
    if (command && gauge.blind) checkCommand(command[0] as string, {});
    else {
      if (command) await checkUnanswered(plan, spell, stop.signal);
      subject = command ? await launch(command) : pid === undefined ? undefined : attachTo(pid);
      await checkHealth(plan, command ? plan.startTimeoutMs : 0, stop.signal);
      metrics = await firstMetrics(plan, stop.signal);
    }
    const { cards: baseline, doubt } = await gauge.read(stop.signal);

    // Only now, so that a test that cannot start leaves an earlier recording as it was.
    recorder = new Recorder(plan, gauge.simulated);
    for (const note of [...plan.notes, ...gauge.notes]) recorder.say('note', note);
    if (doubt) recorder.say('doubt', doubt, 'reading');
    // A run with a doubt cannot pass. It is still worth the wait if there is a card on which a gate could fail.
    if (!doubt || baseline.length > 0) {
      const remedy = wholeCardRemedy(spell);
      if (pid && baseline.length === 0) recorder.say('note', `Process ${pid} is on no card yet. ${remedy}`);
      await new Run({ plan, gauge, recorder, subject, stop, metrics, baseline, spell }).perform();
      const onlyBystanders = bystanderDoubt(before, recorder.recording.series, spell);
      if (onlyBystanders) recorder.say('doubt', onlyBystanders, 'reading');
      if (recorder.recording.series.length === 0) {
        recorder.say(
          'doubt',
          `No GPU memory was seen to belong to the process or its descendants. ${remedy}`,
          'reading',
        );
      }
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

function inputsOfRun({ files = {}, command = [] }: Plan): NamedFile[] {
  const uploads = Object.values(files)
    .flat()
    .filter((file) => typeof file === 'string');
  return [...uploads.map((path): NamedFile => ['an upload', path]), ...inputsOf(command)];
}

async function firstMetrics({ metrics, oomMetric }: Plan, signal: AbortSignal): Promise<Metrics | undefined> {
  if (!metrics) return undefined;
  try {
    return await readMetrics(metrics, oomMetric, signal);
  } catch (cause) {
    signal.throwIfAborted();
    const problem = `the metrics page ${maskedUrl(metrics.url)} cannot be read: ${causeOf(cause)}`;
    throw new VramkitError('TARGET_UNAVAILABLE', `${problem}. Check its address`, { cause });
  }
}
