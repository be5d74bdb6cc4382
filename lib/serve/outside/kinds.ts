import { comfyui } from './comfyui';
import { ollama } from './ollama';

/** The adapters, by the `kind` of a config file. */
export const KINDS = { ollama, comfyui };

export type Kind = keyof typeof KINDS;
