// Vulkan ignores CUDA_VISIBLE_DEVICES. llama.cpp has a variable of its own, which takes Vulkan's numbers for the cards.
// Those follow no order that the driver knows, but `vulkaninfo` lists them with the same UUIDs as NVML.

import { execFile, type SpawnOptions } from 'node:child_process';
import { existsSync, realpathSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { VramkitError } from '../errors';
import { findCommand } from '../find-command';
import { cudaCards, type LeasableDevice } from '../leases/index';
import type { Snapshot } from '../probe/types';
import { setting } from '../text/advice';
import { printable } from '../text/printable';

const BACKENDS = ['libggml-vulkan.so', 'ggml-vulkan.dll', '../lib/libggml-vulkan.so'];
const VULKANINFO_TIMEOUT_MS = 10_000;

/** Whether the command is a program of llama.cpp, or of another project on ggml, with the Vulkan backend beside it. */
function usesGgmlVulkan(command: string, options: SpawnOptions): boolean {
  const path = findCommand(command, options);
  if (!path) return false;
  const program = realpathSync(path);
  // A shared prefix such as /usr holds the backend beside every other program, too.
  const isGgml = /llama|whisper|ggml|^(sd|rpc)-/i.test(basename(program));
  return isGgml && BACKENDS.some((name) => existsSync(join(dirname(program), name)));
}

/** Vulkan's number for each UUID, in lower case and without NVML's prefix. */
async function vulkanNumbers(env: NodeJS.ProcessEnv): Promise<{ uuid: string; number: number }[]> {
  const { stdout } = await promisify(execFile)('vulkaninfo', ['--summary'], {
    env,
    timeout: VULKANINFO_TIMEOUT_MS,
    windowsHide: true,
  });
  return stdout.split(/^(?=GPU\d+:)/m).flatMap((section) => {
    const [, number, uuid] = /^GPU(\d+):[\s\S]*?deviceUUID\s*=\s*([\da-f-]+)/i.exec(section) ?? [];
    return uuid ? { uuid: uuid.toLowerCase(), number: Number(number) } : [];
  });
}

/**
 * Those of `devices` that the command can be kept on, and any variable that keeps it on them. Throws `SPAWN_FAILED`
 * if there are fewer than `gpus`, because the program could then take memory that is reserved on another card.
 */
export async function confineVulkan(
  command: string,
  options: SpawnOptions,
  { host, devices, gpus }: { host: Snapshot; devices: LeasableDevice[]; gpus: number },
): Promise<{ devices: LeasableDevice[]; env: NodeJS.ProcessEnv }> {
  const asTheyAre = { devices, env: {} };
  if (devices.length < gpus || cudaCards(host).length <= gpus || !usesGgmlVulkan(command, options)) return asTheyAre;
  const listed = await vulkanNumbers(options.env ?? process.env).catch(() => []);
  const numbersOf = ({ device }: LeasableDevice) =>
    listed.filter(({ uuid }) => `gpu-${uuid}` === device.uuid?.toLowerCase()).map(({ number }) => number);
  const numbered = devices.filter((device) => numbersOf(device).length === 1);
  if (numbered.length >= gpus)
    return { devices: numbered, env: { GGML_VK_VISIBLE_DEVICES: numbered.flatMap(numbersOf).join(',') } };
  // Vulkan knows no simulated card, so no program can reach one through it.
  if (host.simulated) return asTheyAre;

  const others = devices.filter((device) => !numbered.includes(device)).map(({ label }) => label);
  const why =
    listed.length === 0
      ? 'vulkaninfo is missing or fails'
      : `vulkaninfo does not list ${others.join(', ')} exactly once`;
  throw new VramkitError(
    'SPAWN_FAILED',
    `cannot start "${printable(basename(command))}": it can use Vulkan, which ignores CUDA_VISIBLE_DEVICES, and it cannot be ` +
      `kept on its card, because ${why}. Install vulkan-tools, use a CUDA build, or lease all the cards with ${setting('--gpus', 'gpus')}.`,
  );
}
