// llama-fit-params takes only part of llama-server's flags, and has other defaults. This sorts a server's flags for it.
import { VramkitError } from '../../errors';
import { integer } from '../../options/check';

const words = (text: string) => new Set(text.trim().split(/\s+/));

/** These change no buffer on a card, or are ours to set. A flag that is not listed goes to llama.cpp, to be judged. */
const PASSED_OVER = words(`
  --jinja --no-jinja --metrics --props --slots --no-slots --ui --no-ui --webui --no-webui --warmup --no-warmup
  --embedding --embeddings --rerank --reranking -cb --cont-batching -nocb --no-cont-batching --context-shift
  --no-context-shift --cache-prompt --no-cache-prompt --no-mmproj --reuse-port -sp --special --log-disable -v --verbose`);
const PASSED_OVER_WITH_VALUE = words(`
  --host --port -a --alias --tags --api-key --api-key-file --api-prefix --path --ssl-key-file --ssl-cert-file -to
  --timeout --threads-http --chat-template --chat-template-file --chat-template-kwargs -rea --reasoning
  --reasoning-format --reasoning-budget --cache-reuse -cram --cache-ram -ctxcp --ctx-checkpoints --swa-checkpoints
  --slot-save-path -sps --slot-prompt-similarity --sleep-idle-seconds --pooling --embd-normalize -fit --fit -fitp
  --fit-print --log-file -lv --verbosity --log-verbosity`);
const OTHER_MODEL = words('-m --model -mu --model-url -dr --docker-repo -hf -hfr --hf-repo -hff --hf-file');
/** llama-fit-params takes these, and loads nothing for them. */
const UNCOUNTED = words('--lora --lora-scaled --control-vector --control-vector-scaled');

/** What llama-server has when it is not told a number of slots. They then share one cache. */
const DEFAULT_SLOTS = 4;

export interface ServerFlags {
  /** For llama-fit-params, without the number of slots. */
  args: string[];
  slots: number;
  /** Whether the slots share one key-value cache. */
  unified: boolean;
  /** Flags whose memory the estimate lacks. */
  uncounted: string[];
}

export function readServerFlags(given: readonly string[], env: NodeJS.ProcessEnv): ServerFlags {
  const args: string[] = [];
  const uncounted: string[] = [];
  let parallel: string | undefined = env.LLAMA_ARG_N_PARALLEL ?? '-1';
  let unified = /^(1|on|true|enabled)$/.test(env.LLAMA_ARG_KV_UNIFIED ?? '');
  const rest = [...given];
  for (let word = rest.shift(); word !== undefined; word = rest.shift()) {
    const flag = word.startsWith('--') ? word.replaceAll('_', '-') : word;
    if (OTHER_MODEL.has(flag)) {
      throw new VramkitError('INVALID_OPTION', `leave out ${flag}: the model is named once, ahead of the flags`);
    }
    if (UNCOUNTED.has(flag)) uncounted.push(flag);
    if (flag === '-np' || flag === '--parallel') parallel = rest.shift();
    else if (/^-(no-)?kvu$|^--(no-)?kv-unified$/.test(flag)) unified = !flag.includes('no-');
    else if (PASSED_OVER_WITH_VALUE.has(flag)) rest.shift();
    else if (!PASSED_OVER.has(flag)) args.push(word);
  }
  if (parallel === '-1') return { args, slots: DEFAULT_SLOTS, unified: true, uncounted };
  const slots = integer(1)(/^\d+$/.test(parallel ?? '') ? Number(parallel) : parallel, '--parallel');
  return { args, slots, unified, uncounted };
}
