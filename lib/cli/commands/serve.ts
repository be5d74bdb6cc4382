import type { Command } from 'commander';
import { codeOf } from '../../errors';
import { type Address, parseAddress } from '../../metrics/address';
import { GpuPool } from '../../pool';
import type { Config, Service } from '../../serve/index';
import { adviseFlags } from '../../text/advice';
import { printable } from '../../text/printable';
import { formatBytes, plural } from '../../text/quantities';
import type { EstimateFlags } from '../builds/estimate-flags';
import { print, remark, writeErr } from '../terminal';

interface Flags extends EstimateFlags {
  config?: string;
  listen?: Address;
  allowWithoutKeys?: boolean;
  check?: boolean;
  verbose?: boolean;
}

const EXAMPLES = `
Examples:
  vramkit serve chat.gguf code.gguf -- -c 8192
  vramkit serve --config serve.yaml
  vramkit serve --config serve.yaml --check`;

// Loaded only when the command runs, since the help of every command loads this file.
const library = () => import('../../serve/index');

export function define(command: Command): void {
  command
    .description("serve several models behind OpenAI's API, and unload them when others need the memory")
    .usage('[options] [model.gguf ...] [-- llama-server flags]')
    .argument('[models...]', 'GGUF files, to serve through llama-server under their names')
    .option('--config <file>', 'a YAML file of servers and settings')
    .option('--listen <host:port>', 'the main address (default: 127.0.0.1:8080)', (value) =>
      parseAddress(value, '--listen'),
    )
    .option('--allow-without-keys', 'listen beyond loopback though there are no API keys')
    .option('--check', 'check the settings, and start nothing')
    .option('--verbose', 'show what the servers print')
    .option('--fit-params <path>', 'the llama-fit-params that sizes the files (default: an installed one, or on PATH)')
    .option('--root <folder>', 'builds lie in <folder>/runtime', '.vramkit')
    .showHelpAfterError("llama-server's own flags go after --, as in: model.gguf -- -c 4096")
    .addHelpText('after', EXAMPLES)
    .action((words: string[], flags: Flags) => serve(command, words, flags));
}

async function configFor(files: string[], args: string[], flags: Flags): Promise<Config> {
  const { checkConfig, defaultConfig, ggufEntry, readConfig } = await library();
  const config = flags.config === undefined ? defaultConfig() : await readConfig(flags.config);
  config.listen = flags.listen ?? config.listen;
  config.allowWithoutKeys ||= flags.allowWithoutKeys ?? false;
  const { fitParams, root } = flags;
  for (const file of files) config.entries.push(await ggufEntry(file, { args, fitParams, root }));
  checkConfig(config);
  return config;
}

async function serve(command: Command, words: string[], flags: Flags): Promise<void> {
  // Commander drops the `--`, and joins the words on both sides of it.
  const args = process.argv.includes('--') ? process.argv.slice(process.argv.indexOf('--') + 1) : [];
  const files = words.slice(0, words.length - args.length);
  if (args.length > 0 && files.length === 0) command.error('error: the flags after -- need a GGUF file before it');
  const config = await configFor(files, args, flags);

  // From here on, advice is about a model's settings, which are fields of the config and not flags.
  adviseFlags(false);
  const { checkCards, doubtsAbout, Service } = await library();
  const pool = await GpuPool.create({ onWarning: ({ message }) => remark(message) }).catch((error) => {
    if (!flags.check || codeOf(error) !== 'NO_DEVICES') throw error;
    remark('this host has no GPU, so the sizes and cards are not checked');
  });
  if (pool) checkCards(config, pool.devices);
  const doubts = await doubtsAbout(config, await pool?.status());
  for (const doubt of doubts) remark(doubt);
  if (flags.check || !pool) {
    print(summaryOf(config));
    if (doubts.length > 0) print(`But ${doubts.length} of them cannot be served on this host as it is now.`);
    return pool?.close();
  }

  const service = new Service(config, pool, { log: remark, onOutput: flags.verbose ? showOutput : undefined });
  const addresses = await service.listen();
  stopOnSignals(service);
  writeErr(addresses.map(({ name, url }) => `${name ? `${printable(name)} ` : ''}listening on ${url}\n`).join(''));
}

function summaryOf({ entries }: Config): string {
  const sizes = entries.map(({ name, fields: { vram } }) => `${name} (${vram === 'auto' ? vram : formatBytes(vram)})`);
  return printable(`The settings are valid, with ${plural(entries.length, 'server')}: ${sizes.join(', ')}`);
}

function showOutput(name: string, text: string): void {
  for (const line of text.split(/\r?\n/).filter(Boolean)) writeErr(`${printable(`${name}: ${line}`)}\n`);
}

function stopOnSignals(service: Service): void {
  let isStopping = false;
  for (const signal of ['SIGTERM', 'SIGINT']) {
    process.on(signal, () => {
      if (isStopping) return service.cut();
      isStopping = true;
      remark('stopping once the running requests have ended. A second signal ends them now');
      // A question to an outside server may still be open, and is not worth waiting for.
      void service.stop().then(() => process.exit());
    });
  }
}
