#!/usr/bin/env node
import { Command, CommanderError } from 'commander';
import { codeOf, messageOf, VramkitError } from '../errors';
import { adviseFlags } from '../text/advice';
import { printableLines } from '../text/printable';
import { maskedWord, withMaskedUrls } from '../text/url';
import type { Subcommand } from './subcommand';
import { remark, setWriteFailureStatus, writeErr, writeOut } from './terminal';

// Only the one that is asked for is loaded.
const SUBCOMMANDS = new Map<string, () => Promise<Subcommand>>([
  ['status', () => import('./commands/status')],
  ['run', () => import('./commands/run')],
  ['serve', () => import('./commands/serve')],
  ['jobs', () => import('./commands/jobs')],
  ['logs', () => import('./commands/logs')],
  ['wait', () => import('./commands/wait')],
  ['cancel', () => import('./commands/cancel')],
  ['priority', () => import('./commands/priority')],
  ['rerun', () => import('./commands/rerun')],
  ['history', () => import('./commands/history')],
  ['doctor', () => import('./commands/doctor')],
  ['demo', () => import('./commands/demo')],
  ['estimate', () => import('./commands/estimate')],
  ['capacity', () => import('./commands/capacity')],
  ['builds', () => import('./commands/builds')],
  ['leak', () => import('./commands/leak')],
  ['metrics', () => import('./commands/metrics')],
]);

const OWN_WORDS = ['help', '-h', '--help', '-V', '--version'];

const EXAMPLES = `
Examples:
  vramkit                                   cards, leases and the queue
  vramkit run --vram 8G -- python train.py  wait for 8 GiB, then run there
  vramkit run --detach -- python train.py   queue it, and print its id
  vramkit serve a.gguf b.gguf               serve models behind OpenAI's API
  vramkit demo                              see why, with no GPU
  vramkit help run                          one command's flags`;

/** Commander's errors quote the word that it refuses. */
function withMaskedWords(message: string, args: readonly string[]): string {
  return args.reduce((text, word) => text.replaceAll(`'${word}'`, () => `'${maskedWord(word)}'`), message);
}

async function main(given: string[]): Promise<void> {
  const [first = '-'] = given;
  const args = first.startsWith('-') && !OWN_WORDS.includes(first) ? ['status', ...given] : given;
  const program = new Command('vramkit')
    .description('Measure GPU memory, and share it between jobs without collisions.')
    .version((require('../../package.json') as { version: string }).version)
    .addHelpText('after', EXAMPLES)
    .configureOutput({
      writeOut,
      writeErr,
      outputError: (message, write) => write(printableLines(withMaskedUrls(withMaskedWords(message, args)))),
    })
    .enablePositionalOptions()
    .exitOverride();

  let chosen: Subcommand | undefined;
  for (const [name, load] of SUBCOMMANDS) {
    if (name !== args[0] && SUBCOMMANDS.has(args[0] ?? '')) continue;
    const subcommand = await load();
    subcommand.define(program.command(name));
    if (name === args[0]) chosen = subcommand;
  }

  setWriteFailureStatus(chosen?.failureStatus ?? 1);
  let parsed = false;
  program.hook('preAction', () => {
    parsed = true;
  });

  try {
    await program.parseAsync(args, { from: 'user' });
  } catch (error) {
    const usageStatus = chosen?.usageStatus ?? 2;
    if (error instanceof CommanderError && error.exitCode === 0) return;
    if (!parsed) chosen?.onUsageError?.(error, args);
    if (error instanceof CommanderError) {
      process.exitCode = usageStatus;
      return;
    }
    const message = withMaskedUrls(messageOf(error));
    remark(error instanceof VramkitError ? message.replace(/$/m, ` [${error.code}]`) : message);
    process.exitCode =
      codeOf(error) === 'INVALID_OPTION' ? usageStatus : (chosen?.statusFor?.(error) ?? chosen?.failureStatus ?? 1);
  }
}

adviseFlags();
void main(process.argv.slice(2));
