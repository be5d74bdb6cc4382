/** Every metric, less the `vramkit_` before its name, with its help text. All are gauges. */
export const CATALOGUE = {
  probe_up: 'Whether a driver answered.',
  probe_duration_seconds: 'How long this reading took.',
  probe_warnings: 'Warnings of this reading, by code.',
  driver_info: 'Always 1. The labels give the source of the reading and the versions.',
  ledger_up: 'Whether every entry of the lease ledger could be read.',
  gpu_up: "Whether the device's memory could be read.",
  gpu_memory_total_bytes: 'Memory of the device.',
  gpu_memory_used_bytes: 'Memory in use.',
  gpu_memory_free_bytes: 'Memory that the driver reports free.',
  gpu_utilization_ratio: 'Share of the time that the device was busy.',
  gpu_temperature_celsius: 'Temperature of the device.',
  gpu_power_watts: 'Power that the device draws.',
  gpu_leases: 'Leases on the device.',
  gpu_reservation_bytes: 'What the leases on the device have reserved.',
  gpu_held_back_bytes: 'The part of the reservations that is not allocated yet, and so still shows as free.',
  lease_reservation_bytes: 'What the leases of one label and user have reserved on a device.',
  lease_used_bytes: 'What the processes of those leases have allocated there.',
  lease_idle_bytes: 'What the idle ones among those leases reserve.',
  lease_asked_to_leave: 'Leases that have been asked to leave, by the waiter that asked.',
  leases: 'Leases on the host.',
  waiters: 'Requests that wait for room.',
  waiting_bytes: 'What the waiting requests ask for, over all their devices.',
  longest_wait_seconds: 'How long the oldest request has waited.',
} as const;

export type MetricName = keyof typeof CATALOGUE;
