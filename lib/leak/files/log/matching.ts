// The option `pattern`: checks the user's regular expression, and runs it on lines within a time limit.
import { stripVTControlCharacters } from 'node:util';
import { createContext, Script } from 'node:vm';
import { codeOf, messageOf, VramkitError } from '../../../errors';
import { formatDuration } from '../../../text/quantities';
import { badLine } from '../bad-line';

const GROUPS = ['time', 'used', 'total', 'gpu'] as const;
/** A sound pattern takes a few milliseconds for a batch of lines. One that backtracks can take years for a short line. */
const BATCH_TIMEOUT_MS = 2000;

/** What one match found, or what the matches of a line say about one reading. */
export type Found = Partial<Record<(typeof GROUPS)[number], string>>;

/** A line as its reader sees it: without colour codes, and with plain spaces in place of no-break ones. */
export const asShown = (text: string) =>
  (text.includes('\x1b') ? stripVTControlCharacters(text) : text).replace(/[\u00a0\u202f]/g, ' ');

export function parsePattern(given: string | RegExp, field: string): RegExp {
  const invalid = (problem: string) => new VramkitError('INVALID_OPTION', `${field}: ${problem}`);
  // Python spells a named group as (?P<name>…).
  const { source, flags } =
    typeof given === 'string' ? { source: asShown(given).replaceAll('(?P<', '(?<'), flags: '' } : given;
  let pattern: RegExp;
  try {
    pattern = new RegExp(source, `${flags.replace(/[gy]/g, '')}g`);
  } catch (error) {
    throw invalid(messageOf(error));
  }
  // With an empty alternative in front, the pattern matches at once, and the match lists all of its groups.
  const names = Object.keys(new RegExp(`|${source}`, pattern.flags).exec('')?.groups ?? {});
  const unknown = names.find((name) => !GROUPS.some((group) => group === name));
  if (unknown) throw invalid(`the group "${unknown}" means nothing. The groups are time, used, total and gpu`);
  const missing = ['time', 'used'].find((name) => !names.includes(name));
  if (missing) throw invalid(`it needs a group (?<${missing}>…), as in ^(?<time>\\S+) .*mem=(?<used>\\d+)`);
  return pattern;
}

export interface Line {
  text: string;
  line: number;
  unfinished: boolean;
}

/** Only a script of `node:vm` can be stopped in the middle of a match, so the matching is called from one. */
export function timedMatcher(pattern: RegExp, flag: string): (lines: readonly Line[]) => [Line, Found[]][] {
  const [script, context] = [new Script('work()'), createContext()];
  const groupsOf = ({ groups = {} }: RegExpMatchArray) => {
    const found: Found = {};
    for (const name of GROUPS) if (groups[name]?.trim()) found[name] = groups[name].trim();
    return found;
  };
  return (lines) => {
    const done: [Line, Found[]][] = [];
    context.work = () => {
      for (const one of lines) done.push([one, Array.from(one.text.matchAll(pattern), groupsOf)]);
    };
    try {
      script.runInContext(context, { timeout: BATCH_TIMEOUT_MS });
    } catch (error) {
      if (codeOf(error) !== 'ERR_SCRIPT_EXECUTION_TIMEOUT') throw error;
      const remedy = 'Begin it with ^ or with fixed text, and put no repeat inside another, as (\\d+)* does';
      const problem = `${flag} was still searching after ${formatDuration(BATCH_TIMEOUT_MS)}. ${remedy}`;
      throw badLine(lines[done.length]?.line ?? 1, problem);
    }
    return done;
  };
}
