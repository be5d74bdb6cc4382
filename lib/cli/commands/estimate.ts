import type { Command } from 'commander';
import type { ModelEstimate } from '../../builds/estimate/types';
import { formatBytes, MiB } from '../../text/quantities';
import { type EstimateFlags, withEstimateFlags } from '../builds/estimate-flags';
import { table } from '../table';
import { painter, print, printJson, remark } from '../terminal';

interface Flags extends EstimateFlags {
  json?: boolean;
}

const EXAMPLES = `
Examples:
  vramkit estimate model.gguf
  vramkit estimate model.gguf -- -c 8192 -ctk q8_0
  vramkit estimate model.gguf --json | jq .vramBytes`;

export function define(command: Command): void {
  command
    .description('show the GPU memory that llama-server will need for a model')
    .usage('[options] model [-- llama.cpp flags]')
    .argument('<model>', 'a GGUF or safetensors file, or a folder with one model');
  withEstimateFlags(command).option('--json', 'print JSON').addHelpText('after', EXAMPLES).action(showEstimate);
}

function linesFor({ lowerBound, fileBytes, devices, host, vramBytes }: ModelEstimate): string[] {
  if (lowerBound) return [`At least ${formatBytes(fileBytes)} (a lower bound: the size of the files)`];
  const rows = devices.map(({ name, modelBytes, contextBytes, computeBytes, allowanceBytes, totalBytes }) => [
    name,
    ...[modelBytes, contextBytes, computeBytes, allowanceBytes, totalBytes].map(formatBytes),
  ]);
  if (host) rows.push(['host RAM', ...[host.modelBytes, host.contextBytes, host.computeBytes].map(formatBytes)]);
  const [heading = '', ...lines] = table([['DEVICE', 'MODEL', 'CONTEXT', 'COMPUTE', 'ALLOWANCE', 'TOTAL'], ...rows], 1);
  const gpus = devices.length > 1 ? ` --gpus ${devices.length}` : '';
  return [
    painter(process.stdout)('dim', heading),
    ...lines,
    '',
    'The allowance is for what llama.cpp does not count, chiefly the CUDA context.',
    `Reserve it with: vramkit run --vram ${Math.ceil(vramBytes / MiB)}M${gpus}`,
  ];
}

async function showEstimate(model: string, args: string[], { fitParams, root, json }: Flags): Promise<void> {
  const { estimateModel } = await import('../../builds/estimate/estimate');
  const estimate = await estimateModel(model, { args, fitParams, root });
  if (json) return printJson(estimate);
  print(linesFor(estimate).join('\n'));
  for (const note of estimate.notes) remark(note);
}
