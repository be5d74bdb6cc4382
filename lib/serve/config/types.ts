import type { Address } from '../../metrics/address';
import type { Kind } from '../outside/kinds';

/** The fields of a definition that every entry hands to the model cache as they are. */
export interface ModelFields {
  vram: number | 'auto';
  pinned?: boolean;
  gpus?: number;
  devices?: string[];
  priority?: number;
  concurrency?: number;
  loadTimeoutMs?: number;
  idleTtlMs?: number;
  keepPriorityMs?: number;
  finishLoads?: boolean;
  key?: string;
}

interface CommonEntry {
  name: string;
  /** Its own address, beside the main one. */
  listen?: Address;
  fields: ModelFields;
}

/** A server that vramkit starts and stops. */
export interface CommandEntry extends CommonEntry {
  /** The program and its arguments, in which `${PORT}` is not replaced yet. */
  command: [string, ...string[]];
  stop?: [string, ...string[]];
  cwd: string;
  env?: Record<string, string>;
  health?: string;
  graceMs?: number;
}

/** A server that runs already. */
export interface OutsideEntry extends CommonEntry {
  kind: Kind;
  url: URL;
}

export type Entry = CommandEntry | OutsideEntry;

/** Who may send requests. */
export interface AccessRules {
  apiKeys: string[];
  allowedOrigins: string[];
  allowedHosts: string[];
}

export interface Limits {
  maxBodyBytes: number;
  /** For each server. */
  maxWaiting: number;
  /** For room and the load together. */
  waitTimeoutMs: number;
  /** How long a server may send nothing during a request. */
  serverTimeoutMs: number;
  /** How long a client may neither send its body nor read its answer. */
  clientTimeoutMs: number;
}

export interface Config {
  listen: Address;
  access: AccessRules;
  allowWithoutKeys: boolean;
  /** The environment variables that hold keys, which no server inherits. */
  keyVariables: string[];
  limits: Limits;
  /** For the entries that give none. */
  defaults: Pick<ModelFields, 'idleTtlMs' | 'keepPriorityMs'>;
  entries: Entry[];
}
