import type { Asset, Release } from './api';

/** A build as a release offers it. */
interface Planned {
  key: string;
  accelerator?: 'cuda' | 'vulkan';
  requiresCuda?: number;
  /** The build's own archive, then its runtime's. */
  assets: Asset[];
}

const SYSTEMS: Record<string, string> = { ubuntu: 'linux', win: 'win', macos: 'macos' };
const ASSET = /^(cudart-)?llama-(?:[\w.]+-)?bin-(ubuntu|win|macos)-(?:([\w.-]+)-)?(x64|arm64)\.(?:zip|tar\.gz)$/;
// Older releases spell these `cuda-cu12.4`, `cu12.4` and `avx2`.
const CUDA = /^(?:cuda-|cu|cuda-cu)(\d\d)\.(\d\d?)(?:\.\d+)?$/;
const CPU = ['', 'cpu', 'avx2'];

function identify(name: string): (Omit<Planned, 'assets'> & { isRuntime: boolean }) | null {
  const [, cudart, system, variant = '', arch] = ASSET.exec(name) ?? [];
  if (!system) return null;
  const platform = `${SYSTEMS[system]}-${arch}`;
  const isRuntime = cudart !== undefined;
  if (CPU.includes(variant)) return { key: platform, isRuntime };
  if (variant === 'vulkan') return { key: `${platform}-vulkan`, accelerator: 'vulkan', isRuntime };
  const [, major, minor] = CUDA.exec(variant) ?? [];
  if (!major) return null;
  const requiresCuda = Number(major) * 1000 + Number(minor) * 10;
  return { key: `${platform}-cuda-${major}.${minor}`, accelerator: 'cuda', requiresCuda, isRuntime };
}

/** A release's CPU, Vulkan and CUDA builds in the order of their keys, and those that are not all there. */
export function planBuilds({ assets }: Release): { builds: Planned[]; leftOut: { key: string; reason: string }[] } {
  const known = assets.flatMap((asset) => {
    const identity = identify(asset.name);
    return identity ? [{ ...identity, asset }] : [];
  });
  // Where a build comes in both forms, the tar.gz sorts first; it is the one that keeps its links.
  const usable = known
    .filter(({ asset }) => asset.state === 'uploaded' && asset.size > 0)
    .sort((a, b) => a.asset.name.localeCompare(b.asset.name, 'en'));
  const builds: Planned[] = [];
  const leftOut: { key: string; reason: string }[] = [];
  for (const key of [...new Set(known.map((found) => found.key))].sort()) {
    const own = usable.find((found) => found.key === key && !found.isRuntime);
    const runtime = usable.find((found) => found.key === key && found.isRuntime);
    if (!own) {
      leftOut.push({ key, reason: 'its archive is not uploaded' });
    } else if (own.accelerator === 'cuda' && !runtime) {
      leftOut.push({ key, reason: 'the release has no CUDA runtime archive for it' });
    } else {
      const { accelerator, requiresCuda, asset } = own;
      builds.push({ key, accelerator, requiresCuda, assets: runtime ? [asset, runtime.asset] : [asset] });
    }
  }
  return { builds, leftOut };
}
