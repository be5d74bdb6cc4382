import { fieldsIn } from '../http/body';
import type { Adapter, Ask } from './adapter';

interface Listing {
  models: { name: string }[] | null;
}

const isEmpty = (value: unknown) => !value || (typeof value === 'object' && Object.keys(value).length === 0);

export function ollama(ask: Ask): Adapter {
  const namesAt = async (path: string) => ((await ask<Listing>(path)).models ?? []).map(({ name }) => name);
  return {
    loadsNothing: /^\/api\/(show|pull|push|create|copy|delete|me|signout|blobs\/[\w:-]+)$/,
    plainErrors: /^\/api\//,

    // This is what `ollama stop` sends. Ollama reads `Prompt` as `prompt`, so no other field may hold anything.
    onlyUnloads(path, body) {
      if (!/^\/api\/(generate|chat)$/.test(path)) return false;
      const { model: _model, stream: _stream, keep_alive: keepAlive, ...others } = fieldsIn(body) ?? {};
      const isBlank = ([name, value]: [string, unknown]) => isEmpty(value) && name.toLowerCase() !== 'keep_alive';
      return /^0s?$/.test(String(keepAlive)) && Object.entries(others).every(isBlank);
    },

    // Its work ends with the request, and it finishes a running stream before it unloads.
    isBusy: async () => false,

    isLoaded: async () => (await namesAt('/api/ps')).length > 0,

    async tellToUnload() {
      await Promise.all((await namesAt('/api/ps')).map((model) => ask('/api/generate', { model, keep_alive: 0 })));
    },

    models: async () => (await namesAt('/api/tags')).map((name) => [name, name.replace(/:latest$/, '')]),
  };
}
