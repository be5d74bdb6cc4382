import { formatCudaVersion } from '../text/quantities';
import type { Build } from './pins';

/** What the order depends on. */
export interface Machine {
  /** 0 where there is none. */
  cudaVersion: number;
  /** One for each card: 8.9, or null where it is unknown. */
  computeCapabilities: (number | null)[];
  /** Why the probe failed. */
  probeError: string | null;
  vulkanLoader: boolean;
}

export type Obstacle =
  | { kind: 'probe-failed'; message: string }
  | { kind: 'no-driver' | 'no-card' | 'no-loader' }
  | { kind: 'old-driver' | 'old-card'; needs: number; has: number }
  | { kind: 'unchecked'; accelerator: string };

export interface Ranked {
  build: Build;
  /** Why the build is passed over, or null for a candidate. */
  obstacle: Obstacle | null;
}

/** The oldest card that a CUDA toolkit compiles for. The driver's version does not tell. */
function oldestCard({ requiresCuda }: Build): number {
  if (requiresCuda >= 13000) return 7.5;
  return requiresCuda >= 12000 ? 5 : 0;
}

function cardsTooOld(build: Build, machine: Machine): number[] {
  return machine.computeCapabilities.filter((has): has is number => has !== null && has < oldestCard(build));
}

function cudaObstacle(build: Build, machine: Machine): Obstacle | null {
  const { cudaVersion, computeCapabilities, probeError } = machine;
  if (probeError !== null) return { kind: 'probe-failed', message: probeError };
  if (cudaVersion === 0) return { kind: 'no-driver' };
  if (computeCapabilities.length === 0) return { kind: 'no-card' };
  if (cudaVersion < build.requiresCuda) return { kind: 'old-driver', needs: build.requiresCuda, has: cudaVersion };
  const tooOld = cardsTooOld(build, machine);
  if (tooOld.length < computeCapabilities.length) return null;
  return { kind: 'old-card', needs: oldestCard(build), has: Math.max(...tooOld) };
}

function obstacleTo(build: Build, machine: Machine): Obstacle | null {
  const { accelerator } = build;
  if (accelerator === 'cuda') return cudaObstacle(build, machine);
  if (accelerator === 'vulkan') return machine.vulkanLoader ? null : { kind: 'no-loader' };
  return accelerator === 'cpu' ? null : { kind: 'unchecked', accelerator };
}

/** All of one platform's builds, best first, each with what rules it out on this machine. */
export function rankBuilds(builds: readonly Build[], machine: Machine): Ranked[] {
  const ranked = builds.map((build) => ({ build, obstacle: obstacleTo(build, machine) }));
  const tier = ({ build, obstacle }: Ranked) => {
    // A build that suits only some of the cards crashes when llama.cpp spreads a model over all of them.
    if (build.accelerator === 'cuda') return !obstacle && cardsTooOld(build, machine).length > 0 ? 1 : 0;
    if (build.accelerator === 'vulkan') return 2;
    return build.accelerator === 'cpu' ? 4 : 3;
  };
  // Keys descend, which leaves the platform's plain key last.
  return ranked.sort(
    (a, b) =>
      tier(a) - tier(b) ||
      b.build.requiresCuda - a.build.requiresCuda ||
      b.build.key.localeCompare(a.build.key, 'en', { numeric: true }),
  );
}

const cuda = (version: number) => `CUDA ${formatCudaVersion(version)}`;

export function describeObstacle(obstacle: Obstacle): string {
  switch (obstacle.kind) {
    case 'probe-failed':
      return `the CUDA driver could not be asked: ${obstacle.message}`;
    case 'no-driver':
      return 'no CUDA driver answered (see "vramkit doctor")';
    case 'no-card':
      return 'the CUDA driver shows no card';
    case 'old-driver':
      return `needs ${cuda(obstacle.needs)}; the driver has ${cuda(obstacle.has)}`;
    case 'old-card':
      return `needs compute capability ${obstacle.needs.toFixed(1)}; the card has ${obstacle.has.toFixed(1)}`;
    case 'no-loader':
      return 'no Vulkan loader is installed';
    case 'unchecked':
      return `vramkit cannot check the accelerator "${obstacle.accelerator}"`;
  }
}
