// A log of GPU memory that some other program wrote: picks its layout, and makes a recording of its rows.
import { formatDuration, plural } from '../../../text/quantities';
import { DEFAULT_LIMITS } from '../../limits';
import { emptyRecording, type Recording, traceOf } from '../../recording';
import { FEWEST_SAMPLES } from '../../slope-gate';
import { badLine, quoted } from '../bad-line';
import type { FileReader } from '../lines';
import { CardSorter, type LoggedSeries } from './cards';
import { findHeader } from './header';
import type { LogOptions, Row } from './layout';
import { isSmiTable, smiTableLayout } from './smi-table';
import { tableLayout } from './table';
import { Clock } from './timestamps';

/** nvidia-smi prints these on standard output, among its readings. */
const SMI_ERROR =
  /Unable to determine the |Failed to (initialize NVML|properly shut down)|NVML library version|NVIDIA-SMI (has failed|couldn't find)|Please also try adding|No devices were found|WARNING: infoROM|^(Unknown Error|GPU is lost|Internal NVML error)/;

export function logReader(head: string[], options: LogOptions): FileReader {
  const [cards, clock] = [new CardSorter(options.spell), new Clock()];
  const add = (row: Row) => cards.add(row);
  const header = findHeader(head, options, head.some(isSmiTable));
  const layout = header ? tableLayout(header, clock, options, add) : smiTableLayout(clock, add);
  let [errors, firstError] = [0, ''];
  return {
    read(text, line, unfinished) {
      if (!SMI_ERROR.test(text)) return layout.read(text, line, unfinished);
      errors += 1;
      firstError ||= `line ${line}: ${quoted(text.trim())}`;
    },
    finish() {
      layout.check?.();
      const series = cards.series(clock.local);
      const note = `${plural(errors, 'error line')} of nvidia-smi's skipped, from ${firstError}.`;
      if (series.length === 0) throw badLine(header?.line ?? 1, `no readings follow. ${errors ? note : ''}`.trim());
      const recording = recordingOf(series, options.warmupMs ?? DEFAULT_LIMITS.warmupMs);
      if (errors > 0) recording.notes.push(note);
      return recording;
    },
  };
}

/** Says what is left out, and why. */
function recordingOf(all: LoggedSeries[], warmupMs: number): Recording {
  const read = all.filter(({ atMs }) => atMs.length > 0);
  const unread = all.filter(({ atMs }) => atMs.length === 0).map(({ label }) => label);
  const lasts = (series: LoggedSeries) =>
    traceOf(series).between((series.atMs.values[0] ?? 0) + warmupMs, Infinity).length >= FEWEST_SAMPLES;
  const series = read.some(lasts) ? read.filter((one) => !one.isProcess || lasts(one)) : read;
  const notes = [...new Set(all.flatMap(({ notes }) => notes))];
  if (series.length < read.length) notes.push(`Processes too short-lived to judge: ${read.length - series.length}.`);

  const logMs = all.reduce((last, { endMs }) => Math.max(last, endMs), 0);
  const doubts = series.flatMap((card) => {
    const { spanMs } = traceOf(card);
    if (card.isProcess || spanMs >= (2 / 3) * logMs || !read.some(lasts)) return [];
    return `${card.label} has memory figures for only ${formatDuration(spanMs)} of the log's ${formatDuration(logMs)}.`;
  });
  if (read.length > 0)
    notes.push(...unread.map((label) => `${label} has no memory figures in the log, and is not judged.`));
  else doubts.push(`The log has no memory figures: the driver gave none for ${unread.slice(0, 8).join(', ')}.`);
  return emptyRecording({ limits: DEFAULT_LIMITS, series, notes, doubts });
}
