import { formatCudaVersion } from '../text/quantities';
import { type Code, codeFor } from './cuda-code';
import type { Build } from './pins';

/** What the order depends on. */
export interface Machine {
  /** 0 where there is none. */
  cudaVersion: number;
  /** One for each card that `CUDA_VISIBLE_DEVICES` leaves: 8.9, or null where it is unknown. */
  computeCapabilities: (number | null)[];
  /** Whether that variable hides any card. */
  cardsHidden: boolean;
  /** Why the probe failed. */
  probeError: string | null;
  vulkanLoader: boolean;
}

export type Obstacle =
  | { kind: 'probe-failed'; message: string }
  | { kind: 'no-driver' | 'no-card' | 'cards-hidden' | 'no-loader' }
  | { kind: 'no-code'; has: number }
  | { kind: 'old-driver' | 'old-card'; needs: number; has: number }
  | { kind: 'unchecked'; accelerator: string };

export interface Ranked {
  build: Build;
  /** Why the build is passed over, or null for a candidate. */
  obstacle: Obstacle | null;
}

const TIERS = new Map(Object.entries({ cuda: 0, vulkan: 1, cpu: 3 }));
const OTHER_TIER = 2;

/** The oldest card that a CUDA toolkit compiles for. The driver's version does not tell. */
function oldestCard({ requiresCuda }: Build): number {
  if (requiresCuda >= 13000) return 7.5;
  return requiresCuda >= 12000 ? 5 : 0;
}

/** Where the pin or the card does not say, the build is taken to need all of `requires_cuda`, as PTX does. */
function codeOn(card: number | null, build: Build): Code {
  if (card === null) return 'ptx';
  if (build.architectures) return codeFor(card, build.architectures);
  return card < oldestCard(build) ? 'none' : 'ptx';
}

/** Why a CUDA build cannot run on one card, or null. */
export function cardObstacle(build: Build, card: number | null, cudaVersion: number): Obstacle | null {
  const code = codeOn(card, build);
  if (code === 'none' && card !== null) {
    const needs = oldestCard(build);
    return card < needs ? { kind: 'old-card', needs, has: card } : { kind: 'no-code', has: card };
  }
  const needs = code === 'machine' ? build.machineCodeRequiresCuda : build.requiresCuda;
  return cudaVersion < needs ? { kind: 'old-driver', needs, has: cudaVersion } : null;
}

function cudaObstacle(build: Build, machine: Machine): Obstacle | null {
  const { cudaVersion, computeCapabilities, cardsHidden, probeError } = machine;
  if (probeError !== null) return { kind: 'probe-failed', message: probeError };
  if (cudaVersion === 0) return { kind: 'no-driver' };
  if (computeCapabilities.length === 0) return { kind: cardsHidden ? 'cards-hidden' : 'no-card' };
  const newestFirst = computeCapabilities.toSorted((a, b) => (b ?? 0) - (a ?? 0));
  const obstacles = newestFirst.map((card) => cardObstacle(build, card, cudaVersion));
  return obstacles.includes(null) ? null : (obstacles[0] ?? null);
}

function obstacleTo(build: Build, machine: Machine): Obstacle | null {
  const { accelerator } = build;
  if (accelerator === 'cuda') return cudaObstacle(build, machine);
  if (accelerator === 'vulkan') return machine.vulkanLoader ? null : { kind: 'no-loader' };
  return accelerator === 'cpu' ? null : { kind: 'unchecked', accelerator };
}

/** All of one platform's builds, best first, each with what rules it out on this machine. */
export function rankBuilds(builds: readonly Build[], machine: Machine): Ranked[] {
  const { computeCapabilities: cards, cudaVersion } = machine;
  const ranked = builds.map((build) => ({ build, obstacle: obstacleTo(build, machine) }));
  const tier = ({ build }: Ranked) => TIERS.get(build.accelerator) ?? OTHER_TIER;
  const countCards = ({ build, obstacle }: Ranked, test: (card: number | null) => unknown) =>
    build.accelerator === 'cuda' && !obstacle ? cards.filter(test).length : 0;
  // llama.cpp spreads a model over all cards, and crashes on one that the build cannot run on.
  const unusable = (entry: Ranked) => countCards(entry, (card) => cardObstacle(entry.build, card, cudaVersion));
  // PTX is compiled at the first start, and lacks the instructions that are new in the card.
  const onPtx = (entry: Ranked) => countCards(entry, (card) => codeOn(card, entry.build) === 'ptx');
  // Keys descend, which leaves the platform's plain key last.
  return ranked.sort(
    (a, b) =>
      tier(a) - tier(b) ||
      unusable(a) - unusable(b) ||
      onPtx(a) - onPtx(b) ||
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
    case 'cards-hidden':
      return 'CUDA_VISIBLE_DEVICES leaves no card';
    case 'no-code':
      return `has no code for a card of compute capability ${obstacle.has.toFixed(1)}`;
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
