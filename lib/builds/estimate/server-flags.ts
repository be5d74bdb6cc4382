// llama-fit-params takes only part of llama-server's flags, and has other defaults. This sorts a server's flags for it.
import { VramkitError } from '../../errors';
import { integer, matching } from '../../options/check';
import { readServerVariables } from './server-variables';
import { words } from './words';

/** These change no buffer on a card, or are ours to set. A flag that is not listed goes to llama.cpp, to be judged. */
const PASSED_OVER = words(`
  --jinja --no-jinja --metrics --props --slots --no-slots --ui --no-ui --webui --no-webui --warmup --no-warmup
  --embedding --embeddings --rerank --reranking -cb --cont-batching -nocb --no-cont-batching --context-shift
  --no-context-shift --cache-prompt --no-cache-prompt --no-mmproj --reuse-port -sp --special --log-disable -v --verbose
  --cache-idle-slots --no-cache-idle-slots --mmproj-auto --no-mmproj-auto --mmproj-offload --no-mmproj-offload
  --prefill-assistant --no-prefill-assistant --skip-chat-parsing --no-skip-chat-parsing --ui-mcp-proxy --no-ui-mcp-proxy
  --webui-mcp-proxy --no-webui-mcp-proxy --models-autoload --no-models-autoload -cmoed
  --cpu-moe-draft --spec-draft-cpu-moe`);
const PASSED_OVER_WITH_VALUE = words(`
  --host --port -a --alias --tags --api-key --api-key-file --api-prefix --path --ssl-key-file --ssl-cert-file -to
  --timeout --threads-http --chat-template --chat-template-file --chat-template-kwargs -rea --reasoning
  --reasoning-format --reasoning-budget --cache-reuse -cram --cache-ram -ctxcp --ctx-checkpoints --swa-checkpoints
  --slot-save-path -sps --slot-prompt-similarity --sleep-idle-seconds --pooling --embd-normalize -fit --fit -fitp
  --fit-print --log-file -lv --verbosity --log-verbosity -cpent --checkpoint-every-n-tokens --image-min-tokens
  --image-max-tokens --reasoning-budget-message --tools --ui-config --ui-config-file --webui-config --webui-config-file
  --models-max -ngld --gpu-layers-draft --n-gpu-layers-draft --spec-draft-ngl -ncmoed
  --n-cpu-moe-draft --spec-draft-n-cpu-moe --spec-draft-n-max --spec-draft-n-min --spec-draft-p-min --draft-p-min
  --spec-draft-p-split --draft-p-split`);
const OTHER_MODEL = words(`
  -m --model -mu --model-url -dr --docker-repo -hf -hfr --hf-repo -hff --hf-file --models-dir --models-preset`);
/** These add a projector, a draft model or a vocoder, whose memory llama-fit-params cannot plan. */
const SECOND_MODEL = words(`
  -mm --mmproj -mmu --mmproj-url -md --model-draft --spec-draft-model -hfd -hfrd --hf-repo-draft --spec-draft-hf
  --spec-type -mv --model-vocoder -hfv -hfrv --hf-repo-v -hffv --hf-file-v`);
/** llama-fit-params takes these, and loads nothing for them. */
const ADAPTERS = words('--lora --lora-scaled --control-vector --control-vector-scaled');
/** These count tokens. llama.cpp reads only their leading digits, so `8k` would plan for 8 tokens. */
const TOKEN_FLAGS = words('-c --ctx-size -b --batch-size -ub --ubatch-size');
const TOKEN_VARIABLES = words('LLAMA_ARG_CTX_SIZE LLAMA_ARG_BATCH LLAMA_ARG_UBATCH');
const checkTokens = matching(
  'a number of tokens in digits, such as 8192 (llama.cpp reads 8k as 8)',
  /^\s*[+-]?\d+\s*$/,
);

/** What llama-server has when it is not told a number of slots. They then share one cache. */
const DEFAULT_SLOTS = 4;

export interface ServerFlags {
  /** For llama-fit-params, without the number of slots. */
  args: string[];
  slots: number;
  /** Whether the slots share one key-value cache. */
  unified: boolean;
  /** The flags and variables that add a second model. */
  secondModels: string[];
  /** The files of adapters and control vectors. */
  adapters: { flag: string; path: string }[];
  /** The environment for llama-fit-params. */
  env: NodeJS.ProcessEnv;
  /** The `LLAMA_ARG_…` variables whose meaning we do not know. */
  unknownVariables: string[];
}

const namedTwice = (remedy: string) =>
  new VramkitError('INVALID_OPTION', `${remedy}: the model is named once, ahead of the flags`);

/** The value is a list with commas, and a scaled flag has `:SCALE` after each file. */
function adaptersIn(flag: string, value = ''): ServerFlags['adapters'] {
  const paths = value.split(',').map((item) => (flag.endsWith('-scaled') ? item.replace(/:-?[\d.]+$/, '') : item));
  return paths.map((path) => ({ flag, path }));
}

/** As in llama-server, a flag overrides the variable for the same setting. */
export function readServerFlags(given: readonly string[], environment: NodeJS.ProcessEnv): ServerFlags {
  const variables = readServerVariables(environment);
  if (variables.otherModel) throw namedTwice(`unset ${variables.otherModel}`);
  for (const name of TOKEN_VARIABLES) if (environment[name]) checkTokens(environment[name], name);
  const { env, secondModels, unknownVariables } = variables;
  const sorted = { args: [] as string[], adapters: [] as ServerFlags['adapters'], secondModels, env, unknownVariables };
  let { unified } = variables;
  let parallel: { name: string; value?: string } = { name: 'LLAMA_ARG_N_PARALLEL', value: variables.parallel ?? '-1' };
  const rest = [...given];
  for (let word = rest.shift(); word !== undefined; word = rest.shift()) {
    const flag = word.startsWith('--') ? word.replaceAll('_', '-') : word;
    if (OTHER_MODEL.has(flag)) throw namedTwice(`leave out ${flag}`);
    if (TOKEN_FLAGS.has(flag)) checkTokens(rest[0], flag);
    if (ADAPTERS.has(flag)) sorted.adapters.push(...adaptersIn(flag, rest[0]));
    if (flag === '-np' || flag === '--parallel') parallel = { name: '--parallel', value: rest.shift() };
    else if (/^-(no-)?kvu$|^--(no-)?kv-unified$/.test(flag)) unified = !flag.includes('no-');
    else if (PASSED_OVER_WITH_VALUE.has(flag) || (flag === '--spec-type' && rest[0] === 'none')) rest.shift();
    else if (SECOND_MODEL.has(flag)) secondModels.push(flag);
    else if (!PASSED_OVER.has(flag)) sorted.args.push(word);
  }
  const { name, value } = parallel;
  if (value === '-1') return { ...sorted, slots: DEFAULT_SLOTS, unified: true };
  return { ...sorted, slots: integer(1)(/^\d+$/.test(value ?? '') ? Number(value) : value, name), unified };
}
