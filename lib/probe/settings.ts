// Which sources a probe uses, from its options and the environment.
import { resolve } from 'node:path';
import { VramkitError } from '../errors';
import { name, object, oneOf } from '../options/check';
import type { Source } from './source';

const checkSource = oneOf(['auto', 'nvml', 'nvidia-smi']);

export interface ProbeOptions {
  /** A forced source fails with `SOURCE_UNAVAILABLE`, and never falls back. Default: `VRAMKIT_SOURCE`, else `auto`. */
  source?: 'auto' | 'nvml' | 'nvidia-smi';
  /** Load this NVML library and no other. Default: `VRAMKIT_NVML_PATH`. */
  nvmlPath?: string;
  /** Run this nvidia-smi and no other. Default: `VRAMKIT_SMI_PATH`. */
  smiPath?: string;
}

export const checkProbeOptions = object({ source: checkSource, nvmlPath: name, smiPath: name });

/** The sources in the order to try them. Ask for each anew at every reading: it is made on first use. */
export interface SourcePlan {
  sources: (() => Source)[];
  /** No answer is then an error, and not a snapshot whose source is `none`. */
  forced: boolean;
}

/** Changes whenever `planSources` would plan otherwise. */
export function environmentKey(): string {
  const { env } = process;
  const simulation = env.VRAMKIT_SIMULATE && [env.VRAMKIT_SIMULATE, env.VRAMKIT_SIMULATE_FILE, env.VRAMKIT_STATE_DIR];
  return `${env.VRAMKIT_SOURCE}\0${env.VRAMKIT_NVML_PATH}\0${env.VRAMKIT_SMI_PATH}\0${simulation}`;
}

export function planSources(options: ProbeOptions): SourcePlan {
  const { env } = process;
  const source = options.source ?? checkSource(env.VRAMKIT_SOURCE || 'auto', 'VRAMKIT_SOURCE');
  if (env.VRAMKIT_SIMULATE && !options.nvmlPath && !options.smiPath) return simulation(env.VRAMKIT_SIMULATE, source);

  const nvmlPath = options.nvmlPath ?? env.VRAMKIT_NVML_PATH;
  const smiPath = options.smiPath ?? env.VRAMKIT_SMI_PATH;
  const nvml = once(() => {
    const { nvmlSource } = require('./nvml/source') as typeof import('./nvml/source');
    const { nvmlCandidates } = require('./nvml/candidates') as typeof import('./nvml/candidates');
    return nvmlSource(nvmlPath ? [resolve(nvmlPath)] : nvmlCandidates());
  });
  const smi = once(() => (require('./smi/source') as typeof import('./smi/source')).smiSource(smiPath || undefined));
  return { sources: { auto: [nvml, smi], nvml: [nvml], 'nvidia-smi': [smi] }[source], forced: source !== 'auto' };
}

// Forced, because whoever asks for simulated cards must never be handed real ones.
function simulation(description: string, source: string): SourcePlan {
  if (source === 'nvidia-smi') {
    const message = 'simulated cards have no nvidia-smi. Unset VRAMKIT_SIMULATE, or do not force that source.';
    throw new VramkitError('SOURCE_UNAVAILABLE', message);
  }
  const { sharedSimulator, simulatorSource } = require('./simulator/source') as typeof import('./simulator/source');
  const file = process.env.VRAMKIT_SIMULATE_FILE;
  return { sources: [file ? once(() => simulatorSource(file)) : sharedSimulator(description)], forced: true };
}

function once<T>(make: () => T): () => T {
  let made: T | undefined;
  return () => (made ??= make());
}
