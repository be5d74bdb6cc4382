import { messageOf } from '../../errors';
import { formatDuration } from '../../text/quantities';
import { withMaskedUrls } from '../../text/url';
import { applyEntry, beginRecording, type Entry, type Header } from '../files/journal';
import { JsonLinesFile } from '../files/output-file';
import type { Plan } from '../plan';
import type { Recording } from '../recording';

/** Keeps the run's clock and its recording, in memory and in the file that was asked for. */
export class Recorder {
  readonly recording: Recording;
  readonly startMs = performance.now();
  readonly #file: JsonLinesFile | null;
  readonly #onNote: Plan['onNote'];
  readonly #said = new Set<string>();

  constructor({ record, label, target, limits, onNote }: Plan, simulated: boolean) {
    const startedAt = new Date().toISOString();
    const header: Header = {
      format: 'vramkit-leak',
      version: 2,
      startedAt,
      label: label ?? null,
      target,
      simulated,
      limits,
    };
    this.recording = beginRecording(header);
    this.#onNote = onNote;
    this.#file = record === undefined ? null : new JsonLinesFile(record);
    this.#write(header);
  }

  get nowMs(): number {
    return Math.round((performance.now() - this.startMs) * 1000) / 1000;
  }

  add(entry: Entry): void {
    applyEntry(this.recording, entry);
    this.#write(entry);
  }

  mark(type: 'load-end' | 'rest-end' | 'end'): void {
    this.add({ type, atMs: this.nowMs });
  }

  /** A doubt keeps the run from passing; a note does not. Each `topic` is spoken of once. */
  say(type: 'note' | 'doubt', text: string, topic = text): void {
    if (this.#said.has(topic)) return;
    this.#said.add(topic);
    const message = withMaskedUrls(text);
    this.add({ type, message });
    this.#onNote?.(message);
  }

  /** `lastUpMs` is the last moment at which the server was known to be up. */
  restart(lastUpMs: number, evidence: string): void {
    this.add({ type: 'restart', atMs: lastUpMs });
    this.say('doubt', `The server restarted or went down after ${formatDuration(lastUpMs)}: ${evidence}.`, 'restart');
  }

  close(): void {
    this.#file?.close();
  }

  #write(value: Header | Entry): void {
    try {
      this.#file?.write(value);
    } catch (error) {
      this.say('note', `The recording is incomplete: ${messageOf(error)}.`);
    }
  }
}
