import { sum } from '../../leases/index';
import { MiB } from '../../text/quantities';
import type { Adapter, Ask } from './adapter';

/** PyTorch keeps some workspace when every model has gone. Less than this is not taken for a model. */
const WORKSPACE_BYTES = 1024 * MiB;

export function comfyui(ask: Ask): Adapter {
  /** What PyTorch had when ComfyUI was told to unload and did not, as with a custom node's own models. */
  let stayingBytes = 0;
  let torchBytes = 0;
  let lastFreedJob: string | undefined;

  const lastJob = async () => Object.keys(await ask<object>('/history?max_items=1').catch(() => ({})))[0];

  return {
    // Custom nodes add routes of their own, which is why this lists what is safe, and not what loads.
    loadsNothing:
      /^(\/api)?\/(queue|history|interrupt|free|upload|settings|users|userdata|jobs|assets|internal|(v2\/)?manager)(\/|$)/,

    isBusy: async () =>
      (await ask<{ exec_info: { queue_remaining: number } }>('/prompt')).exec_info.queue_remaining > 0,

    // The CUDA context never goes, and is no part of PyTorch's figure. That figure may also miss the models of newer
    // versions, so a job that has run since the last unload counts too.
    async isLoaded() {
      const { devices } = await ask<{ devices: { torch_vram_total?: number }[] }>('/system_stats');
      torchBytes = sum(devices, (device) => device.torch_vram_total ?? 0);
      stayingBytes = Math.min(stayingBytes, torchBytes);
      return torchBytes > stayingBytes + WORKSPACE_BYTES || ((await lastJob()) ?? lastFreedJob) !== lastFreedJob;
    },

    async tellToUnload() {
      const job = await lastJob();
      await ask('/free', { unload_models: true, free_memory: true });
      lastFreedJob = job;
    },

    acceptWhatStays() {
      stayingBytes = torchBytes;
    },
  };
}
