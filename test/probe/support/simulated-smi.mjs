import { dirname } from 'node:path';
import { native } from '../../../dist/native.js';
import { compile } from './compile.mjs';

/** The path of a program that answers as nvidia-smi would for the machine in its `VRAMKIT_SIMULATE_FILE`. */
export function simulatedSmi() {
  const { simulator } = native();
  const linking = [simulator, `-Wl,-rpath,${dirname(simulator)}`];
  return compile(new URL('nvidia-smi.cc', import.meta.url), ['-std=c++17', ...linking]);
}
