export interface EstimateOptions {
  /** The flags that llama-server will be given, such as `['-c', '8192']`. */
  args?: readonly string[];
  /** The path of `llama-fit-params`. Default: that of a build under `root`, else the one on PATH. */
  fitParams?: string;
  /** Where builds are installed, as for `ensureBestBuild`. */
  root?: string;
  /** How long each run of `llama-fit-params` may take. Default: 120000. */
  timeoutMs?: number;
  signal?: AbortSignal;
}

/** llama.cpp's buffers in one place. */
export interface ModelBuffers {
  /** The weights. */
  modelBytes: number;
  /** The key-value cache, or a recurrent model's state. */
  contextBytes: number;
  /** Scratch space for one batch. */
  computeBytes: number;
}

export interface DeviceEstimate extends ModelBuffers {
  /** As llama.cpp names it: `CUDA0`. `Host` stands in for a card where llama.cpp sees none. */
  name: string;
  /** For what llama.cpp does not count, chiefly the CUDA context. */
  allowanceBytes: number;
  totalBytes: number;
}

export interface ModelEstimate {
  /** What to reserve on each card: the largest total among `devices`. */
  vramBytes: number;
  /** Nothing is known but the size of the files, so the real need is larger. */
  lowerBound: boolean;
  /** These five are sums over `devices`. For a lower bound the files stand for the weights, and three are null. */
  modelBytes: number;
  contextBytes: number | null;
  computeBytes: number | null;
  allowanceBytes: number | null;
  totalBytes: number;
  /** Empty for a lower bound. */
  devices: DeviceEstimate[];
  /** What stays in the host's RAM. Null unless llama.cpp saw a GPU. */
  host: ModelBuffers | null;
  format: 'gguf' | 'safetensors';
  /** Every part of the model, as absolute paths. */
  files: string[];
  fileBytes: number;
  /** The `llama-fit-params` that was asked. */
  program: string | null;
  /** What limits the estimate's accuracy, in words. */
  notes: string[];
}
