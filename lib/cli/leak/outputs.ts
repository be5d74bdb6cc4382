// The files of `--junit` and `--html`. From the start of a run they speak of that run, so an earlier pass never stays.
import { existsSync, writeFileSync } from 'node:fs';
import { codeOf, messageOf } from '../../errors';
import { RECORDING_OUTPUT } from '../../leak/files/journal';
import { inputsOf, isRegularFile, type NamedFile, prepareOutput } from '../../leak/files/output-file';
import { judge } from '../../leak/judge';
import { DEFAULT_LIMITS } from '../../leak/limits';
import { emptyRecording, type Recording } from '../../leak/recording';
import type { LeakReport } from '../../leak/types';
import { withMaskedUrls } from '../../text/url';
import { remark } from '../terminal';
import type { Flags } from './flags';
import { HTML_OUTPUT, htmlPage } from './html';
import { JUNIT_OUTPUT, junitXml } from './junit';

const FORMATS = [
  { name: 'junit', kind: JUNIT_OUTPUT, render: junitXml },
  { name: 'html', kind: HTML_OUTPUT, render: htmlPage },
] as const;

interface ReportFile {
  path: string;
  render(report: LeakReport, recording: Recording): string;
}

export class ReportFiles {
  /** The error for the first output flag that was refused, if any. The other flags' files are still written. */
  readonly refusal: unknown;
  readonly #files: ReportFile[] = [];

  constructor(flags: Flags, command: readonly string[]) {
    const taken = [...inputsIn(flags), ...inputsOf(command)];
    for (const { name, kind, render } of [
      ...FORMATS,
      { name: 'record', kind: RECORDING_OUTPUT, render: null },
    ] as const) {
      const path = flags[name];
      if (!path) continue;
      try {
        prepareOutput([`--${name}`, path], kind, taken);
        taken.push([`--${name}`, path]);
        if (render) this.#files.push({ path, render });
      } catch (error) {
        this.refusal ??= error;
      }
    }
  }

  /** Leaves reports for the case that the test is killed. A pipe gets none, as it could not be replaced later. */
  begin(): void {
    const replaceable = this.#files.filter(({ path }) => isRegularFile(path) || !existsSync(path));
    saveDoubt(replaceable, 'The test has not finished: it was killed, or is still going.');
  }

  /** Only a failure of the target is quoted. Other messages repeat what was typed, which may hold a secret. */
  notStarted(error: unknown): void {
    const isOfTarget = codeOf(error) === 'TARGET_UNAVAILABLE';
    const cause = isOfTarget ? withMaskedUrls(messageOf(error)) : 'its message on standard error says why';
    saveDoubt(this.#files, `The test could not start: ${cause}.`);
  }

  /** False if a file could not be written. */
  finish(report: LeakReport, recording: Recording): boolean {
    return save(this.#files, report, recording);
  }
}

function inputsIn({ from, body, form = [] }: Flags): NamedFile[] {
  const named: [string, string | undefined][] = [
    ['--from', from],
    ['--body', /^@(.+)/s.exec(body ?? '')?.[1]],
    ...form.map((field): [string, string | undefined] => ['--form', /^[^=]+=@(.+)/s.exec(field)?.[1]]),
  ];
  return named.filter((file): file is NamedFile => file[1] !== undefined);
}

function saveDoubt(files: readonly ReportFile[], doubt: string): void {
  const recording = emptyRecording({ limits: DEFAULT_LIMITS, doubts: [doubt] });
  save(files, judge(recording), recording);
}

function save(files: readonly ReportFile[], report: LeakReport, recording: Recording): boolean {
  let saved = true;
  for (const { path, render } of files) {
    try {
      writeFileSync(path, render(report, recording));
    } catch (error) {
      remark(`cannot write ${path}: ${messageOf(error)}`);
      saved = false;
    }
  }
  return saved;
}
