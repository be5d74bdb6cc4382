// llama-server reads most settings from `LLAMA_ARG_…` variables too, and llama-fit-params silently ignores those that
// are the server's alone. This sorts the variables as server-flags.ts sorts the flags. The lists leave out the prefix.
import { words } from './words';

/** llama-fit-params reads these by itself. */
const PLANNED = words(`
  BACKEND_SAMPLING BATCH CACHE_TYPE_K CACHE_TYPE_V CPU_MOE CTX_SIZE DEFRAG_THOLD DEVICE DIO FIT FIT_CTX FIT_ESTIMATE
  FIT_TARGET FLASH_ATTN KV_OFFLOAD LOG_PREFIX LOG_TIMESTAMPS MAIN_GPU MLOCK MMAP NO_HOST NUMA N_CPU_MOE N_GPU_LAYERS
  N_PREDICT OVERRIDE_TENSOR PERF REPACK ROPE_FREQ_BASE ROPE_FREQ_SCALE ROPE_SCALE ROPE_SCALING_TYPE
  SPEC_DRAFT_CACHE_TYPE_K SPEC_DRAFT_CACHE_TYPE_V SPLIT_MODE SWA_FULL TENSOR_SPLIT THREADS TOP_K UBATCH
  YARN_ATTN_FACTOR YARN_BETA_FAST YARN_BETA_SLOW YARN_EXT_FACTOR YARN_ORIG_CTX`);
/** These change no buffer on a card, or are ours to set. The model that is named overrides `MODEL`, as `-m` does. */
const PASSED_OVER = words(`
  ALIAS API_KEY_FILE API_PREFIX CACHE_IDLE_SLOTS CACHE_PROMPT CACHE_RAM CACHE_REUSE CHAT_TEMPLATE CHAT_TEMPLATE_FILE
  CHAT_TEMPLATE_KWARGS CHECKPOINT_EVERY_NT CONTEXT_SHIFT CONT_BATCHING CTX_CHECKPOINTS DRAFT_MAX DRAFT_MIN EMBEDDINGS
  ENDPOINT_METRICS ENDPOINT_PROPS ENDPOINT_SLOTS HOST IMAGE_MAX_TOKENS IMAGE_MIN_TOKENS JINJA KV_UNIFIED LOG_FILE
  MMPROJ_AUTO MMPROJ_OFFLOAD MODEL MODELS_AUTOLOAD MODELS_MAX N_GPU_LAYERS_DRAFT N_PARALLEL
  POOLING PORT PREFILL_ASSISTANT REASONING RERANKING REUSE_PORT SKIP_CHAT_PARSING SPEC_DRAFT_CPU_MOE
  SPEC_DRAFT_N_CPU_MOE SPEC_DRAFT_N_MAX SPEC_DRAFT_N_MIN SPEC_DRAFT_P_MIN SPEC_DRAFT_P_SPLIT SSL_CERT_FILE
  SSL_KEY_FILE STATIC_PATH TAGS THINK THINK_BUDGET THINK_BUDGET_MESSAGE THREADS_HTTP TIMEOUT TOOLS UI UI_CONFIG
  UI_CONFIG_FILE UI_MCP_PROXY WEBUI WEBUI_CONFIG WEBUI_CONFIG_FILE WEBUI_MCP_PROXY`);
/** These have llama-server load other models than the one that is named. */
const OTHER_MODEL = words('MODEL_URL DOCKER_REPO HF_REPO HF_FILE MODELS_DIR MODELS_PRESET');
/** These add a projector, a draft model or a vocoder. Older releases say `MODEL_DRAFT` and `HFD_REPO`. */
const SECOND_MODEL = words(`
  MMPROJ MMPROJ_URL SPEC_DRAFT_MODEL SPEC_DRAFT_HF_REPO MODEL_DRAFT HFD_REPO SPEC_TYPE HF_REPO_V HF_FILE_V`);

interface ServerVariables {
  /** A variable that names another model. */
  otherModel: string | undefined;
  secondModels: string[];
  parallel: string | undefined;
  unified: boolean;
  /** The environment for llama-fit-params. */
  env: NodeJS.ProcessEnv;
  unknownVariables: string[];
}

/** `LLAMA_ARG_NO_X` turns the switch `X` off. */
const isIn = (list: Set<string>, variable: string) =>
  list.has(variable.replace('LLAMA_ARG_', '')) || list.has(variable.replace('LLAMA_ARG_NO_', ''));

export function readServerVariables(environment: NodeJS.ProcessEnv): ServerVariables {
  const { LLAMA_ARG_N_PARALLEL, LLAMA_ARG_KV_UNIFIED = '', LLAMA_ARG_NO_KV_UNIFIED, LLAMA_ARG_SPEC_TYPE } = environment;
  const names = Object.keys(environment).filter((name) => name.startsWith('LLAMA_ARG_'));
  // A container's settings often list a variable with no value, which names no model.
  const filled = names.filter((name) => environment[name]);
  const isOff = (name: string) =>
    name.includes('_NO_') || (name.endsWith('SPEC_TYPE') && LLAMA_ARG_SPEC_TYPE === 'none');
  const handled = names.filter((name) => [PASSED_OVER, OTHER_MODEL, SECOND_MODEL].some((list) => isIn(list, name)));
  // llama-fit-params would write its log over the server's.
  const withheld = [...handled, 'LLAMA_LOG_FILE'];
  return {
    otherModel: filled.find((name) => isIn(OTHER_MODEL, name)),
    secondModels: filled.filter((name) => isIn(SECOND_MODEL, name) && !isOff(name)),
    parallel: LLAMA_ARG_N_PARALLEL,
    unified: LLAMA_ARG_NO_KV_UNIFIED === undefined && /^(1|on|true|enabled)$/.test(LLAMA_ARG_KV_UNIFIED),
    env: Object.fromEntries(Object.entries(environment).filter(([name]) => !withheld.includes(name))),
    unknownVariables: filled.filter((name) => !handled.includes(name) && !isIn(PLANNED, name)),
  };
}
