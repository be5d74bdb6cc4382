// NVML's return codes in words. nvidia-smi exits with the same numbers.

export const INSTALL_DRIVER =
  'Install the NVIDIA driver. In a container, pass the GPU in (--gpus all) and keep "utility" in ' +
  'NVIDIA_DRIVER_CAPABILITIES.';

const RESET = 'Reset the card (nvidia-smi -r) or reboot.';

const KNOWN: Record<number, [cause: string, remedy: string]> = {
  3: ['the driver does not support this', 'Update the driver.'],
  4: ['no permission', 'Give this user access to /dev/nvidia*, usually through the group "video".'],
  9: ['the driver is not loaded', 'Load it (modprobe nvidia), or reboot after installing it.'],
  12: ['the NVML library was not found', INSTALL_DRIVER],
  13: ['a function is missing from the library', 'Update the driver, and check that this is NVML.'],
  15: ['the card is lost', RESET],
  16: ['the card needs a reset', RESET],
  17: ['the operating system blocks access', "Check the container's or the cgroup's device rules."],
  18: ['the driver and its library differ in version', 'Reboot, to finish the driver update.'],
};

export const NOT_SUPPORTED = 3;

export function explainStatus(status: number): { cause: string; remedy: string } {
  const [cause, remedy] = KNOWN[status] ?? [
    'the driver failed',
    "Look for NVRM in the kernel's log. A container that has lost its cards needs a restart.",
  ];
  return { cause: `${cause} (code ${status})`, remedy };
}
