import { readFile } from 'node:fs/promises';
import { parseArgs } from 'node:util';
import { type Command, Option } from 'commander';
import { VramkitError } from '../../errors';
import { DEFAULT_LIMITS } from '../../leak/limits';
import { checkUpload } from '../../leak/load/http-load';
import type { LeakTestOptions } from '../../leak/options';
import { DEFAULTS } from '../../leak/plan';
import { invalid, number } from '../../options/check';
import { formatDuration } from '../../text/quantities';
import { durationFlag, numberFlag } from '../flags';

type Name = keyof LeakTestOptions;
type Reader = (flag: string) => (value: string, earlier?: string[]) => unknown;

export interface Flags extends Record<string, unknown> {
  header?: string[];
  form?: string[];
  body?: string;
  from?: string;
  record?: string;
  json?: boolean;
  junit?: string;
  html?: string;
}

const numeric: Reader = (flag) => numberFlag(flag, number());
const percent: Reader = (flag) => (value) => numeric(flag)(value.replace(/%$/, ''));
const repeated: Reader = () => (value, earlier) => [...(earlier ?? []), value];

/** By heading: each flag, the option that it sets, its help, and how its value is read. The library checks the rest. */
const FLAGS: Record<string, [flag: string, option: Name | null, help: string, reader?: Reader][]> = {
  'What to watch:': [
    ['--url <url>', 'url', 'put this address under load'],
    ['--pid <pid>', 'pid', 'judge only this process and its descendants', numeric],
    ['--from <file>', 'from', 'judge a --record file or a log of GPU memory'],
    ['--columns <names>', 'columns', "the log's columns: timestamp=Date+Time,memory.used=VRAM"],
    ['--pattern <regex>', 'pattern', 'read its lines by the groups time, used, total and gpu'],
    ['--unit <unit>', 'unit', 'of its figures that name none: B, KiB, MiB or GiB'],
    ['--device <id>', 'device', 'judge only the card with this index or UUID'],
    ['--whole-card', 'wholeCard', 'with --pid or a command, judge whole cards'],
    ['--ram', 'ram', "if its GPU cannot be read, judge the server's RAM"],
  ],
  'The request:': [
    ['-X, --method <method>', 'method', 'default: POST with a body or form, else GET'],
    ['-H, --header <header>', 'headers', '"Name: value"; may be repeated', repeated],
    ['-d, --body <text>', 'body', 'the body, or @FILE'],
    ['-F, --form <field>', 'form', 'name=value or name=@FILE; may be repeated', repeated],
    ['--health <url>', 'healthUrl', 'a URL or path that must answer first'],
    ['--preset <name>', 'preset', 'parakeet: defaults for that speech server'],
    ['--audio-dir <folder>', 'audioDir', "the preset's WAV files"],
    ['--audio-duration <time>', 'audioDurationMs', 'of its synthetic audio (default: 1m)', durationFlag],
  ],
  'Timing:': [
    ['--duration <time>', 'durationMs', 'how long the load lasts', durationFlag],
    ['--rpm <count>', 'rpm', 'requests a minute', numeric],
    ['--poll <time>', 'pollMs', 'between readings', durationFlag],
    ['--warmup <time>', 'warmupMs', 'left out of the slope', durationFlag],
    ['--cooldown <time>', 'cooldownMs', 'pause before the last reading', durationFlag],
    ['--max-in-flight <count>', 'maxInFlight', 'unanswered requests at once', numeric],
    ['--request-timeout <time>', 'requestTimeoutMs', 'for each request', durationFlag],
    ['--start-timeout <time>', 'startTimeoutMs', 'for a command to become healthy', durationFlag],
  ],
  'Gates:': [
    ['--max-peak <percent>', 'maxPeakPercent', 'share of the card', percent],
    ['--max-slope <mib>', 'maxSlopeMiBPerMin', 'growth in MiB a minute', numeric],
    ['--max-recovery <percent>', 'maxRecoveryPercent', 'still held at the end; allows no cache if given', percent],
    ['--max-failed <percent>', 'maxFailedPercent', 'requests that may fail', percent],
    ['--metrics-url <url>', 'metricsUrl', "the server's Prometheus page: a URL or path"],
    ['--oom-metric <name>', 'oomMetric', 'its counter of out-of-memory errors'],
  ],
  'Output:': [
    ['--json', null, 'print the report as JSON'],
    ['--junit <file>', null, 'write the gates as JUnit XML'],
    ['--html <file>', null, 'write a page with charts'],
    ['--record <file>', 'record', 'write each reading as it is taken'],
    ['--label <text>', 'label', 'a name for the run'],
  ],
};

function optionFor(name: Name): Option | undefined {
  const [flag] =
    Object.values(FLAGS)
      .flat()
      .find(([, option]) => option === name) ?? [];
  return flag === undefined ? undefined : new Option(flag);
}

/** The flag that sets an option; empty for one that has none. */
export const flagOf = (name: Name): string => (name === 'command' ? '-- CMD' : (optionFor(name)?.long ?? ''));

export function addFlags(command: Command): Command {
  const defaults: Partial<Record<Name, number>> = { ...DEFAULTS, ...DEFAULT_LIMITS };
  for (const [heading, flags] of Object.entries(FLAGS)) {
    for (const [flag, name, help, reader] of flags) {
      // Shown, not set: a preset and a recording bring defaults of their own.
      const usual = name ? defaults[name] : undefined;
      const shown = usual === undefined ? '' : ` (default: ${reader === durationFlag ? formatDuration(usual) : usual})`;
      const option = new Option(flag, help + shown).helpGroup(heading);
      if (reader) option.argParser(reader(option.long ?? flag) as (value: string) => unknown);
      command.addOption(option);
    }
  }
  return command;
}

export async function optionsOf(command: string[], flags: Flags): Promise<LeakTestOptions> {
  const rows = Object.values(FLAGS).flat();
  const direct = rows.flatMap(([flag, name]) => (name ? [[name, flags[new Option(flag).attributeName()]]] : []));
  return {
    ...Object.fromEntries(direct),
    command: command.length > 0 ? command : undefined,
    headers: flags.header && Object.fromEntries(flags.header.map(headerOf)),
    body: flags.body?.startsWith('@') ? await bodyFrom(flags.body.slice(1)) : flags.body,
    ...(flags.form && formOf(flags.form)),
  };
}

/** The flags that name files, from a command line that could not be parsed as a whole. */
export function fileFlagsIn(args: string[]): Flags {
  const one = { type: 'string' } as const;
  const many = { ...one, multiple: true } as const;
  const options = { from: one, junit: one, html: one, body: { ...one, short: 'd' }, form: { ...many, short: 'F' } };
  const { values } = parseArgs({ args, options, strict: false });
  // A flag that lacks its value is parsed as `true`.
  return Object.fromEntries(Object.entries(values).filter(([, value]) => ![value].flat().includes(true)));
}

function headerOf(text: string): [string, string] {
  const [, name, value = ''] = /^([^:]+):(.*)$/s.exec(text) ?? [];
  if (name === undefined) {
    // The text is not repeated, because a header often holds a key.
    throw new VramkitError('INVALID_OPTION', '--header: expected "Name: value", with a colon after the name');
  }
  return [name.trim(), value.trim()];
}

async function bodyFrom(path: string): Promise<Buffer> {
  await checkUpload(path);
  return readFile(path);
}

function formOf(fields: string[]): Pick<LeakTestOptions, 'form' | 'files'> {
  const [form, files] = [new Map<string, string>(), new Map<string, string[]>()];
  for (const field of fields) {
    const [, name, isFile, value = ''] = /^([^=]+)=(@?)(.*)$/s.exec(field) ?? [];
    if (name === undefined || (isFile && !value)) {
      // The text is not repeated, because a field may hold a key.
      throw new VramkitError('INVALID_OPTION', '--form: expected name=value or name=@FILE');
    }
    if (form.has(name)) throw invalid('--form', 'each text field once', field);
    if (isFile) files.set(name, [...(files.get(name) ?? []), value]);
    else form.set(name, value);
  }
  return { form: Object.fromEntries(form), files: files.size > 0 ? Object.fromEntries(files) : undefined };
}
