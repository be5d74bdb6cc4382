// A log of GPU memory that some other program wrote: picks its layout, and makes a recording of its rows.
import { formatDuration, plural } from '../../../text/quantities';
import { IDLE_BYTES, occupiedMs } from '../../absence';
import { DEFAULT_LIMITS } from '../../limits';
import { chooseCards, emptyRecording, type Recording, traceOf } from '../../recording';
import { FEWEST_SAMPLES } from '../../slope-gate';
import { badLine, quoted } from '../bad-line';
import type { FileReader } from '../lines';
import { CardSorter, type LoggedSeries } from './cards';
import { findHeader } from './header';
import type { LogOptions, Row } from './layout';
import { patternLayout } from './pattern';
import { smiTableLayout } from './smi-table';
import { tableLayout } from './table';
import { Clock } from './timestamps';

/** nvidia-smi prints these on standard output, among its readings. */
const SMI_ERROR =
  /Unable to determine the |Failed to (initialize NVML|properly shut down)|NVML library version|NVIDIA-SMI (has failed|couldn't find)|Please also try adding|No devices were found|WARNING: infoROM|^(Unknown Error|GPU is lost|Internal NVML error)/;

/** These of nvidia-smi's errors cost no reading. */
const HARMLESS_ERROR = /WARNING: infoROM|properly shut down/;
/** This error is about one card, and the rows of the others go on. */
const CARD_ERROR = /Unable to determine the /;

export function logReader(head: string[], options: LogOptions): FileReader {
  const { device, pattern, spell } = options;
  const [cards, clock] = [new CardSorter(spell), new Clock()];
  const add = (row: Row) => cards.add(row);
  const header = pattern ? null : findHeader(head, options);
  const layout = pattern
    ? patternLayout(pattern, clock, options, add)
    : header
      ? tableLayout(header, clock, options, add)
      : smiTableLayout(clock, add);
  let [errors, firstError, firstMissed] = [0, '', 0];
  return {
    read(text, line, unfinished) {
      if (!SMI_ERROR.test(text)) return layout.read(text, line, unfinished);
      errors += 1;
      firstError ||= `line ${line}: ${quoted(text.trim())}`;
      if (!HARMLESS_ERROR.test(text) && (device === undefined || !CARD_ERROR.test(text))) firstMissed ||= line;
    },
    finish() {
      const notes = layout.finish?.() ?? [];
      const series = cards.series(clock.local);
      const note = `${plural(errors, 'error line')} of nvidia-smi's skipped, from ${firstError}.`;
      if (series.length === 0) throw badLine(header?.line ?? 1, `no readings follow. ${errors ? note : ''}`.trim());
      const recording = recordingOf(series, options);
      recording.notes.push(...notes, ...(errors > 0 ? [note] : []));
      if (firstMissed && recording.doubts.length === 0)
        recording.doubts.push(`nvidia-smi failed to take a reading at line ${firstMissed}. ${remedyFor(options)}`);
      return recording;
    },
  };
}

function remedyFor({ device, spell }: LogOptions): string {
  const choose = device === undefined ? `, or name a card that has them with ${spell('device')}` : '';
  return `Judge a part of the log that has all its readings${choose}.`;
}

/** Says what is left out, and why. */
function recordingOf(all: LoggedSeries[], options: LogOptions): Recording {
  const { device, warmupMs = DEFAULT_LIMITS.warmupMs } = options;
  const chosen = chooseCards(all, device);
  const read = chosen.filter(({ atMs }) => atMs.length > 0);
  const lasts = (series: LoggedSeries) =>
    traceOf(series).between((series.atMs.values[0] ?? 0) + warmupMs, Infinity).length >= FEWEST_SAMPLES;
  const isLongEnough = read.some(lasts);
  const series = isLongEnough ? read.filter((one) => !one.isProcess || lasts(one)) : read;
  const notes = [...new Set(chosen.flatMap(({ notes }) => notes))];
  if (series.length < read.length) notes.push(`Processes too short-lived to judge: ${read.length - series.length}.`);

  const logMs = all.reduce((last, { endMs }) => Math.max(last, endMs), 0);
  const doubts = series.flatMap((card) => {
    const { spanMs } = traceOf(card);
    if (card.isProcess || spanMs >= (2 / 3) * logMs || !isLongEnough) return [];
    return `${card.label} has memory figures for only ${formatDuration(spanMs)} of the log's ${formatDuration(logMs)}.`;
  });
  const unread = chosen.filter(({ unreadCount }) => unreadCount > 0).slice(0, 8);
  if (read.length === 0) {
    doubts.push(
      `The log has no memory figures: the driver gave none for ${unread.map(({ label }) => label).join(', ')}.`,
    );
  } else if (unread.length > 0) {
    const rows = unread.map(({ label, unreadCount }) => `${plural(unreadCount, 'row')} of ${label}`);
    doubts.push(`The log has no memory figure in ${rows.join(', ')}. ${remedyFor(options)}`);
  }
  if (doubts.length === 0) doubts.push(...idleDoubts(series, options));
  return emptyRecording({ limits: DEFAULT_LIMITS, series, notes, doubts });
}

/** An empty card is no evidence. A log may have some idle time around its job, and cards that the job did not use. */
function idleDoubts(series: LoggedSeries[], { spell }: LogOptions): string[] {
  if (series.every((card) => (traceOf(card).peakBytes ?? 0) < IDLE_BYTES)) {
    return [`No memory was in use at any reading. Log the card that the program runs on, or check ${spell('unit')}.`];
  }
  const choose = series.length > 1 ? `, or name its card with ${spell('device')}` : '';
  return series.flatMap((card) => {
    const trace = traceOf(card);
    const usedMs = occupiedMs(trace);
    if (usedMs >= trace.spanMs / 2) return [];
    const problem = `${card.label} was in use for only ${formatDuration(usedMs)} of ${formatDuration(trace.spanMs)}`;
    return `${problem}, so its job may have crashed. If it did not, cut the log to the job's time${choose}.`;
  });
}
