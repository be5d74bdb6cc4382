#!/usr/bin/env node
import { readdirSync } from 'node:fs';
import { Command, CommanderError } from 'commander';
import { codeOf, messageOf, VramkitError } from '../errors';
import type { Subcommand } from './subcommand';
import { remark } from './terminal';

const NAMES = readdirSync(`${__dirname}/commands`).flatMap((file) => /^(\w+)\.js$/.exec(file)?.[1] ?? []);

async function main(args: string[]): Promise<void> {
  const program = new Command('vramkit').exitOverride().enablePositionalOptions();
  const [first = ''] = args;
  let chosen: Subcommand | undefined;
  for (const name of NAMES.includes(first) ? [first] : NAMES) {
    const subcommand: Subcommand = await import(`./commands/${name}`);
    subcommand.define(program.command(name));
    if (name === first) chosen = subcommand;
  }
  try {
    await program.parseAsync(args, { from: 'user' });
  } catch (error) {
    const usageStatus = chosen?.usageStatus ?? 2;
    if (error instanceof CommanderError) {
      process.exitCode = error.exitCode === 0 ? 0 : usageStatus;
      return;
    }
    remark(error instanceof VramkitError ? `${error.message} [${error.code}]` : messageOf(error));
    process.exitCode = codeOf(error) === 'INVALID_OPTION' ? usageStatus : (chosen?.failureStatus ?? 1);
  }
}

void main(process.argv.slice(2));
