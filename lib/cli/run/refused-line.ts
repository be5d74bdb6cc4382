import { parseArgs } from 'node:util';
import type { Option } from 'commander';

/** The path of `--report` and the job's command, from the words after `run` when they could not be parsed as a whole. */
export function readRefusedLine(args: string[], flags: readonly Option[]): { report?: string; command: string[] } {
  const valued = flags.filter(({ required }) => required).map((flag) => [flag.name(), { type: 'string' }] as const);
  const { tokens } = parseArgs({ args, options: Object.fromEntries(valued), strict: false, tokens: true });
  // The value of a mistyped flag looks like the command, so `--` is the better sign of where the command starts.
  const dashes = tokens.find(({ kind }) => kind === 'option-terminator');
  const start = dashes ? dashes.index + 1 : (tokens.find(({ kind }) => kind === 'positional')?.index ?? args.length);
  const own = tokens.flatMap((token) => (token.kind === 'option' && token.index < start ? token : []));
  return { report: own.findLast(({ name }) => name === 'report')?.value, command: args.slice(start) };
}
