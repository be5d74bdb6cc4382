// Entries for model files that are named on the command line.
import { basename, dirname } from 'node:path';
import { estimateModel } from '../../builds/estimate/estimate';
import type { EstimateOptions } from '../../builds/estimate/types';
import { executableIn } from '../../builds/store/slot';
import { VramkitError } from '../../errors';
import { printable } from '../../text/printable';
import { PORT } from './entries';
import type { CommandEntry } from './types';

const SERVER = 'llama-server';
/** With any of these, requests would not reach the server. */
const OUR_FLAGS = /^--(host|port|api[-_]key([-_]file)?|api[-_]prefix)$/;

/** An entry that serves `path` through llama-server with the flags `args`, and is named after the file. */
export async function ggufEntry(path: string, options: EstimateOptions): Promise<CommandEntry> {
  const { args = [] } = options;
  const ours = args.find((word) => OUR_FLAGS.test(word));
  if (ours) {
    const remedy = 'Give the address with --listen, before the --, and keys in a file for --config.';
    throw new VramkitError('INVALID_OPTION', `leave out ${ours}, since only vramkit talks to ${SERVER}. ${remedy}`);
  }
  if (/\.ya?ml$/i.test(path))
    throw new VramkitError(
      'INVALID_OPTION',
      printable(`${path} is no model. If it is a config file, put --config before it.`),
    );
  const { vramBytes, devices, files, program, notes } = await estimateModel(path, options);
  if (program === null) {
    throw new VramkitError('INVALID_MODEL', printable(`cannot work out the memory that ${path} needs. ${notes[0]}`));
  }
  const [file = path] = files;
  const name = basename(file).replace(/(-\d{5}-of-\d{5,6})?\.gguf$/i, '');
  // The estimate holds for the build that made it.
  const server = executableIn(dirname(program), SERVER) ?? SERVER;
  return {
    name,
    fields: { vram: vramBytes, gpus: Math.max(1, devices.length) },
    command: [server, '-m', file, '--alias', name, '--host', '127.0.0.1', '--port', PORT, ...args],
    cwd: process.cwd(),
  };
}
