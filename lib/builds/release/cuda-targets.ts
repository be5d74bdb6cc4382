// What llama.cpp's releases compile for. They take the defaults of its ggml/src/ggml-cuda/CMakeLists.txt, which depend
// on the version of the CUDA toolkit.
import type { BuildPin } from '../types';

/** The defaults changed several times before this release, so nothing is claimed of earlier ones. */
const FIRST_KNOWN_RELEASE = 8000;

const DEFAULTS = [
  { from: 0, below: 13000, architectures: ['50-virtual', '61-virtual', '70-virtual'] },
  { from: 0, architectures: ['75-virtual', '80-virtual', '86-real'] },
  { from: 11080, architectures: ['89-real', '90-virtual'] },
  { from: 12080, architectures: ['120a-real'] },
  { from: 12090, architectures: ['121a-real'] },
];

/** The oldest driver that loads the toolkit's machine code. */
function oldestDriver(toolkit: number): number {
  const firstOfMajor = toolkit - (toolkit % 1000);
  // From CUDA 12.8, llama.cpp passes nvcc -compress-mode, whose output a driver older than 12.4 cannot unpack.
  return toolkit >= 12080 ? Math.max(firstOfMajor, 12040) : firstOfMajor;
}

/** The fields of a pin that say where a release's build with this CUDA toolkit runs. */
export function cudaFields(tag: string, toolkit: number): BuildPin {
  if (Number(/^b(\d+)$/.exec(tag)?.[1]) < FIRST_KNOWN_RELEASE) return { requires_cuda: toolkit };
  const compiled = DEFAULTS.filter(({ from, below = Infinity }) => toolkit >= from && toolkit < below);
  return {
    requires_cuda: toolkit,
    cuda_architectures: compiled.flatMap(({ architectures }) => architectures),
    machine_code_requires_cuda: oldestDriver(toolkit),
  };
}
