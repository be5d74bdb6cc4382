import { existsSync } from 'node:fs';
import type { Command } from 'commander';
import { cardCapacity } from '../../capacity/card';
import { messageOf, VramkitError, type Warning } from '../../errors';
import type { Room } from '../../leases/index';
import { parseSize } from '../../options/size';
import { printable } from '../../text/printable';
import { formatBytes, plural } from '../../text/quantities';
import { type EstimateFlags, withEstimateFlags } from '../builds/estimate-flags';
import { painter, print, printJson, remark } from '../terminal';

interface Flags extends EstimateFlags {
  model?: number | string;
  json?: boolean;
}

const EXAMPLES = `
A job is counted as 5 GiB, or as the model if that is larger, and a card takes
at most 4. Memory that leases have reserved is not available.

Examples:
  vramkit capacity
  vramkit capacity --model 14G
  vramkit capacity --model model.gguf -- -c 8192
  vramkit capacity --model 14G --json | jq '[.devices[].jobs] | add'`;

function entryFor({ device, label, leases, heldBackBytes, availableBytes }: Room, modelBytes?: number) {
  return {
    label,
    index: device.index,
    uuid: device.uuid,
    name: device.name,
    freeBytes: device.memory?.freeBytes ?? null,
    leases,
    heldBackBytes,
    availableBytes,
    ...cardCapacity(availableBytes, modelBytes),
  };
}

function linesFor(card: ReturnType<typeof entryFor>, simulated: boolean): string[] {
  const paint = painter(process.stdout);
  const name = [card.name && printable(card.name), simulated && '(simulated)'].filter(Boolean).join(' ');
  const lines = [
    `${paint('bold', card.label)}  ${name}`.trimEnd(),
    `  ${paint(card.jobs > 0 ? 'green' : 'red', plural(card.jobs, 'job'))}: ${card.reason}`,
  ];
  if (card.leases > 0 && card.freeBytes !== null && card.freeBytes >= (card.availableBytes ?? 0)) {
    const withheld = formatBytes(card.freeBytes - (card.availableBytes ?? 0));
    const leases = plural(card.leases, 'lease');
    lines.push(paint('dim', `  ${formatBytes(card.freeBytes)} free, of which ${withheld} is kept for ${leases}`));
  }
  return lines;
}

/** A size, or else the path of a model. */
function modelFlag(value: string): number | string {
  try {
    return parseSize(value, '--model');
  } catch (error) {
    if (existsSync(value)) return value;
    if (/[\\/]|\.[a-z]+$/i.test(value))
      throw new VramkitError('INVALID_OPTION', `--model: there is no file "${printable(value)}"`);
    throw new VramkitError('INVALID_OPTION', `${messageOf(error)}, which is not a model's file either`);
  }
}

/** What the model takes with all of it on one card. */
async function estimateOnOneCard(path: string, args: string[], { fitParams, root }: EstimateFlags) {
  const { estimateModel } = await import('../../builds/estimate/estimate');
  const { modelBytes, contextBytes, computeBytes, devices, notes } = await estimateModel(path, {
    args,
    fitParams,
    root,
  });
  return {
    bytes: modelBytes + (contextBytes ?? 0) + (computeBytes ?? 0) + (devices[0]?.allowanceBytes ?? 0),
    warnings: notes.map((message): Warning => ({ code: 'ESTIMATE_APPROXIMATE', message })),
  };
}

async function showCapacity(args: string[], flags: Flags): Promise<void> {
  const { model: given, json } = flags;
  if (args.length > 0 && typeof given !== 'string') {
    throw new VramkitError(
      'INVALID_OPTION',
      'too many arguments: a size goes after --model, and llama.cpp flags go with --model FILE',
    );
  }
  const estimate =
    typeof given === 'string' ? await estimateOnOneCard(given, args, flags) : { bytes: given, warnings: [] };
  const model = estimate.bytes;
  const { measureRoom } = await import('../../leases/index');
  const ledgerWarnings: Warning[] = [];
  const { snapshot, rooms } = await measureRoom({ onWarning: (warning) => ledgerWarnings.push(warning) });
  const { source, simulated } = snapshot;
  const warnings = [...snapshot.warnings, ...ledgerWarnings, ...estimate.warnings];
  const devices = rooms.map((room) => entryFor(room, model));
  if (json) return printJson({ source, simulated, modelBytes: model ?? null, devices, warnings });

  for (const { message } of warnings) remark(message);
  if (devices.length > 0) print(devices.flatMap((card) => linesFor(card, simulated)).join('\n'));
  else if (snapshot.devices.length === 0) print('No GPU was found. `vramkit doctor` shows what was tried.');
  else print('No GPU can be used: CUDA_VISIBLE_DEVICES leaves none, or MIG has no slices.');
}

export function define(command: Command): void {
  command
    .description('show how many jobs each card takes now, and why')
    .usage('[options] [-- llama.cpp flags]')
    .option('--model <size or file>', 'what the model needs, such as 14G, or its file', modelFlag);
  withEstimateFlags(command).option('--json', 'print JSON').addHelpText('after', EXAMPLES).action(showCapacity);
}
