// How long a job lasts once its command, or the processes that were attached, have ended and left others behind.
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

/** A server that a script has started gets this long to reach the GPU. An ssh-agent holds the lease no longer. */
const IDLE_LIMIT_MS = 60_000;
const CHECK_MS = 100;
const GPU_CHECK_MS = 2000;

/** The driver's devices on Linux and on WSL2, and the file that stands for simulated cards. */
const GPU_DEVICE = /^\/dev\/(nvidia|dxg)|[./]machine$/;

/** Null for a process whose files are hidden from us, as another user's are, and ssh-agent's. */
export function hasGpuOpen({ pid }: ProcessId): boolean | null {
  const files = openFiles(pid);
  return files && [...files.values()].some((file) => GPU_DEVICE.test(file));
}

/** Whether a process of ours that had memory on the device would be in its list, by the pid that it has here. */
function listsEveryone({ processes, memory }: Device): boolean {
  if (!processes || !memory) return false;
  const unlistedBytes = memory.usedBytes - sum(processes, ({ usedBytes }) => usedBytes ?? 0);
  const arePidsOurs =
    isHostNamespace(pidNamespace()) || processes.every(({ pid }) => isRunning({ pid, startTicks: null }));
  return arePidsOurs && unlistedBytes <= NOISE_BYTES * (processes.length + 1);
}

/** True also where it cannot be told. */
async function mayUseGpu(members: ProcessId[], probe: () => Probe): Promise<boolean> {
  if (members.some(hasGpuOpen)) return true;
  const hidden = members.filter((member) => hasGpuOpen(member) === null);
  if (hidden.length === 0) return false;
  const { devices } = await probe().snapshot();
  const isListed = ({ processes }: Device) => processes?.some((listed) => hidden.some(({ pid }) => pid === listed.pid));
  return devices.length === 0 || devices.some((device) => isListed(device) || !listsEveryone(device));
}

/**
 * Resolves when the job has ended: its last process is gone, or those that were left behind have not used the GPU for a
 * minute. The result is those idle processes. The wait keeps no process alive, and ends early on `signal`.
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
