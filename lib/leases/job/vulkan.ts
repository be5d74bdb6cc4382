// Vulkan ignores CUDA_VISIBLE_DEVICES. llama.cpp has a variable of its own, which takes Vulkan's numbers for the cards.
// Those follow no order that the driver knows, but `vulkaninfo` lists them with the same UUIDs as NVML.
import { execFile, type SpawnOptions } from 'node:child_process';
import { existsSync, realpathSync } from 'node:fs';
import { basename, delimiter, dirname, join, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import type { Warning } from '../../errors';
import { printable } from '../../text/printable';
import type { LeasableDevice } from '../model/devices';

const BACKENDS = ['libggml-vulkan.so', 'ggml-vulkan.dll', '../lib/libggml-vulkan.so'];
const VULKANINFO_TIMEOUT_MS = 10_000;

/** Whether the command is a program of llama.cpp, or of another project on ggml, with the Vulkan backend beside it. */
export function usesGgmlVulkan(command: string, { env = process.env, cwd = '.' }: SpawnOptions): boolean {
  const isBare = basename(command) === command;
  const from = cwd instanceof URL ? fileURLToPath(cwd) : cwd;
  const folders = isBare ? (env.PATH ?? env.Path ?? '').split(delimiter) : ['.'];
  const path = folders
    .flatMap((folder) => [command, `${command}.exe`].map((name) => resolve(from, folder, name)))
    .find(existsSync);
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

/** The variable that keeps such a program on `devices`. Where they cannot be named with certainty, a warning instead. */
export async function confineVulkan(
  command: string,
  devices: LeasableDevice[],
  env: NodeJS.ProcessEnv,
  warn: (warning: Warning) => void,
): Promise<NodeJS.ProcessEnv> {
  const listed = await vulkanNumbers(env).catch(() => []);
  const matches = devices.map(({ device }) =>
    listed.filter(({ uuid }) => `gpu-${uuid}` === device.uuid?.toLowerCase()),
  );
  if (matches.every(({ length }) => length === 1)) {
    return {
      GGML_VK_VISIBLE_DEVICES: matches
        .flat()
        .map(({ number }) => number)
        .join(','),
    };
  }
  const why =
    listed.length === 0 ? 'vulkaninfo is missing or fails' : 'vulkaninfo does not list that card exactly once';
  const message =
    `${printable(basename(command))} can use Vulkan, which ignores CUDA_VISIBLE_DEVICES, and it cannot be kept on ` +
    `${devices.map(({ label }) => label).join(', ')}: ${why}. Install vulkan-tools, use a CUDA build, or lease all the cards.`;
  warn({ code: 'VULKAN_UNCONFINED', message });
  return {};
}
