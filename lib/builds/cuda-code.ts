// Which cards a CUDA build has code for, by the rules of NVIDIA's programming guide. Pure.

/** One entry of CMAKE_CUDA_ARCHITECTURES: `86-real` is machine code, `80-virtual` is PTX, and `75` is both. */
export const ARCHITECTURE = /^(\d{1,2})(\d)([af]?)(?:-(real|virtual))?$/;

/** Jetson boards run only machine code that was made for them. */
const TEGRA = [5.3, 6.2, 7.2, 8.7, 10.1, 11];

/** `ptx` is portable code, which the driver compiles when the program first runs. */
export type Code = 'machine' | 'ptx' | 'none';

interface Target {
  capability: number;
  /** `a`: for this one architecture. `f`: for its family. */
  suffix: string | undefined;
  kind: string | undefined;
}

function toTarget(architecture: string): Target {
  const [, major, minor, suffix, kind] = ARCHITECTURE.exec(architecture) ?? [];
  return { capability: Number(`${major}.${minor}`), suffix, kind };
}

/** The best code that these architectures hold for a card of this compute capability. */
export function codeFor(card: number, architectures: readonly string[]): Code {
  const sameMajor = ({ capability }: Target) => Math.floor(capability) === Math.floor(card);
  const exact = ({ capability }: Target) => capability === card;
  const targets = architectures
    .map(toTarget)
    .filter((target) => target.capability <= card)
    .filter((target) => (target.suffix === 'a' ? exact(target) : target.suffix !== 'f' || sameMajor(target)));
  const runsAsIs = TEGRA.includes(card) ? exact : sameMajor;
  if (targets.some((target) => target.kind !== 'virtual' && runsAsIs(target))) return 'machine';
  return targets.some(({ kind }) => kind !== 'real') ? 'ptx' : 'none';
}
