import type { Command } from 'commander';

export interface EstimateFlags {
  fitParams?: string;
  root: string;
}

/** Adds what `estimate` and `capacity` need to ask llama.cpp. */
export function withEstimateFlags(command: Command): Command {
  return command
    .showHelpAfterError("llama-server's own flags go after --, as in: model.gguf -- -c 4096")
    .argument('[flags...]', "llama-server's flags, after --")
    .option('--fit-params <path>', 'the llama-fit-params to ask (default: an installed one, or on PATH)')
    .option('--root <folder>', 'builds lie in <folder>/runtime', '.vramkit');
}
