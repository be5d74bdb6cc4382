// Decides when a job has ended, if its command or attached processes have exited and left other processes running.
import type { Device, Probe } from '../../probe/types';
import {
  isHostNamespace,
  isRunning,
  openFiles,
  type ProcessId,
  pidNamespace,
  type Supervisor,
} from '../../process/index';
import { NOISE_BYTES, sum } from '../model/entries';

/**
 * How long background processes keep the lease without using the GPU. It gives a server time to start, and keeps a
 * helper such as ssh-agent from holding the lease for ever.
 */
const IDLE_LIMIT_MS = 60_000;
const CHECK_MS = 100;
const GPU_CHECK_MS = 2000;

/** Matches the driver's device files on Linux and WSL2, and the file that stands for simulated cards. */
const GPU_DEVICE = /^\/dev\/(nvidia|dxg)|[./]machine$/;

/**
 * Whether a process has a GPU's device open. Null if we may not see its files, as for another user's process or
 * ssh-agent.
 */
export function hasGpuOpen({ pid }: ProcessId): boolean | null {
  const files = openFiles(pid);
  return files && [...files.values()].some((file) => GPU_DEVICE.test(file));
}

/**
 * Whether the driver's list can be trusted to show every process that has memory on the device, by pids that are valid
 * here.
 */
function listsEveryone({ processes, memory }: Device): boolean {
  if (!processes || !memory) return false;
  const unlistedBytes = memory.usedBytes - sum(processes, ({ usedBytes }) => usedBytes ?? 0);
  const arePidsOurs =
    isHostNamespace(pidNamespace()) || processes.every(({ pid }) => isRunning({ pid, startTicks: null }));
  return arePidsOurs && unlistedBytes <= NOISE_BYTES * (processes.length + 1);
}

/** Whether any of the processes uses the GPU. It is also true if we cannot tell. */
async function mayUseGpu(members: ProcessId[], probe: () => Probe): Promise<boolean> {
  if (members.some(hasGpuOpen)) return true;
  const hidden = members.filter((member) => hasGpuOpen(member) === null);
  if (hidden.length === 0) return false;
  const { devices } = await probe().snapshot();
  const isListed = ({ processes }: Device) => processes?.some((listed) => hidden.some(({ pid }) => pid === listed.pid));
  return devices.length === 0 || devices.some((device) => isListed(device) || !listsEveryone(device));
}

/**
 * Resolves when the job has ended: either its last process is gone, or its background processes have not used the GPU
 * for a minute. The result is those idle processes. The wait does not keep this process alive, and ends early if
 * `signal` aborts.
 */
export async function awaitJobEnd(supervisor: Supervisor, probe: () => Probe, signal?: AbortSignal) {
  const { clock } = supervisor;
  let busyAtMs = clock.now();
  let checkedAtMs = busyAtMs;
  const isBusy = async () => supervisor.hasRoot() || (await mayUseGpu(supervisor.find(), probe));
  while (!signal?.aborted && supervisor.follow().length > 0) {
    if (clock.now() - checkedAtMs >= GPU_CHECK_MS) {
      checkedAtMs = clock.now();
      if (await isBusy().catch(() => true)) busyAtMs = checkedAtMs;
      else if (checkedAtMs - busyAtMs >= IDLE_LIMIT_MS) break;
    }
    await clock.sleep(CHECK_MS, { ref: false });
  }
  return supervisor.members;
}
