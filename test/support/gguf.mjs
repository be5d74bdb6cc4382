// Models that a real llama.cpp loads and completes from. Their weights are zeros, so the files are sparse and made at
// once, and the text is meaningless: ask for a fixed number of tokens. It imports nothing of vitest.
import { truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';

const ALIGNMENT = 32;
const VALUE = { uint16: 2, uint32: 4, int32: 5, float32: 6, string: 8, array: 9 };
const TENSOR = { f32: 0, f16: 1 };

const bytesOf = (Kind) => (number) => Buffer.from(Kind.of(number).buffer);
const uint64 = (number) => bytesOf(BigUint64Array)(BigInt(number));
const ENCODE = {
  uint16: bytesOf(Uint16Array),
  uint32: bytesOf(Uint32Array),
  int32: bytesOf(Int32Array),
  float32: bytesOf(Float32Array),
  string: (text) => Buffer.concat([uint64(Buffer.byteLength(text)), Buffer.from(text)]),
};
const aligned = (bytes) => Math.ceil(bytes / ALIGNMENT) * ALIGNMENT;

/** A value is text, a whole number, or `[type, value or array]`. */
function encodeValue(given) {
  const [type, value] = Array.isArray(given) ? given : [typeof given === 'string' ? 'string' : 'uint32', given];
  if (!Array.isArray(value)) return [ENCODE.uint32(VALUE[type]), ENCODE[type](value)];
  return [ENCODE.uint32(VALUE.array), ENCODE.uint32(VALUE[type]), uint64(value.length), ...value.map(ENCODE[type])];
}

/** `tensors` are `[name, shape, type?]`. Matrices are f16 and vectors f32, as in a converted model. */
export function writeGguf(path, metadata, tensors) {
  let offset = 0;
  const header = Buffer.concat([
    Buffer.from('GGUF'),
    ENCODE.uint32(3),
    uint64(tensors.length),
    uint64(Object.keys(metadata).length),
    ...Object.entries(metadata).flatMap(([key, value]) => [ENCODE.string(key), ...encodeValue(value)]),
    ...tensors.flatMap(([name, shape, type = shape.length > 1 ? 'f16' : 'f32']) => {
      const at = offset;
      offset += aligned(shape.reduce((a, b) => a * b, type === 'f16' ? 2 : 4));
      const { string, uint32 } = ENCODE;
      return [string(name), uint32(shape.length), ...shape.map(uint64), uint32(TENSOR[type]), uint64(at)];
    }),
  ]);
  writeFileSync(path, header);
  truncateSync(path, aligned(header.length) + offset);
}

/** Plain words come first, since equal logits choose the lowest ids. Any other text falls back on the byte tokens. */
function tokenizer(size) {
  const words = Array.from({ length: size - 259 }, (_, id) => [`▁w${id}`, 1]);
  const bytes = Array.from({ length: 256 }, (_, id) => [`<0x${id.toString(16).padStart(2, '0').toUpperCase()}>`, 6]);
  const tokens = [...words, ...bytes, ['<unk>', 2], ['<s>', 3], ['</s>', 3]];
  return {
    'tokenizer.ggml.model': 'llama',
    'tokenizer.ggml.tokens': ['string', tokens.map(([text]) => text)],
    'tokenizer.ggml.token_type': ['int32', tokens.map(([, type]) => type)],
    'tokenizer.ggml.scores': ['float32', tokens.map(() => 0)],
    'tokenizer.ggml.unknown_token_id': size - 3,
    'tokenizer.ggml.bos_token_id': size - 2,
    'tokenizer.ggml.eos_token_id': size - 1,
  };
}

const HEAD = 64;

const attention = (width) => ({
  attn_norm: [width],
  ...Object.fromEntries(['q', 'k', 'v', 'output'].map((name) => [`attn_${name}`, [width, width]])),
  ffn_norm: [width],
});
const feedForward = (width, suffix = '', ...experts) => ({
  [`ffn_gate${suffix}`]: [width, 2 * width, ...experts],
  [`ffn_up${suffix}`]: [width, 2 * width, ...experts],
  [`ffn_down${suffix}`]: [2 * width, width, ...experts],
});
const transformer = (width) => ({
  feed_forward_length: 2 * width,
  'attention.head_count': width / HEAD,
  'attention.head_count_kv': width / HEAD,
});

/** For each kind: its architecture, that architecture's settings, and the shapes of one layer. */
const KINDS = {
  dense: (width) => ['llama', transformer(width), { ...attention(width), ...feedForward(width) }],
  experts: (width) => [
    'llama',
    { ...transformer(width), expert_count: 4, expert_used_count: 2 },
    { ...attention(width), ffn_gate_inp: [width, 4], ...feedForward(width, '_exps', 4) },
  ],
  'sliding-window': (width) => [
    'gemma3',
    { ...transformer(width), 'attention.sliding_window': 512 },
    {
      ...attention(width),
      ...feedForward(width),
      attn_q_norm: [HEAD],
      attn_k_norm: [HEAD],
      post_attention_norm: [width],
      post_ffw_norm: [width],
    },
  ],
  recurrent: (width, inner = 2 * width, state = 128, rank = 16) => [
    'mamba',
    {
      feed_forward_length: 0,
      'attention.head_count': 0,
      'ssm.conv_kernel': 4,
      'ssm.inner_size': inner,
      'ssm.state_size': state,
      'ssm.time_step_rank': rank,
    },
    {
      attn_norm: [width],
      ssm_in: [width, 2 * inner],
      ssm_conv1d: [4, inner],
      'ssm_conv1d.bias': [inner],
      ssm_x: [inner, rank + 2 * state],
      ssm_dt: [rank, inner],
      'ssm_dt.bias': [inner],
      ssm_a: [state, inner],
      ssm_d: [inner],
      ssm_out: [inner, width],
    },
  ],
};

/**
 * Writes a model into `folder`, and returns the path of its first file. The defaults make one of under 1 MiB. `kind` is
 * a key of KINDS, and `width` a multiple of 64. With `parts`, it is split as llama-gguf-split would.
 */
export function writeModel(folder, options = {}) {
  const {
    name = 'model',
    kind = 'dense',
    width = 64,
    layers = 2,
    vocabulary = 512,
    context = 512,
    parts = 1,
  } = options;
  const [architecture, own, layer] = KINDS[kind](width);
  const settings = {
    context_length: context,
    embedding_length: width,
    block_count: layers,
    'attention.layer_norm_rms_epsilon': ['float32', 1e-5],
    ...own,
  };
  const metadata = {
    'general.architecture': architecture,
    'general.name': name,
    ...Object.fromEntries(Object.entries(settings).map(([key, value]) => [`${architecture}.${key}`, value])),
    ...tokenizer(vocabulary),
  };
  const tensors = [
    ['token_embd.weight', [width, vocabulary]],
    ['output_norm.weight', [width]],
    ['output.weight', [width, vocabulary]],
    ...Array.from({ length: layers }).flatMap((_, index) =>
      Object.entries(layer).map(([tensor, shape]) => [
        `blk.${index}.${tensor}${/\.|^ssm_[ad]$/.test(tensor) ? '' : '.weight'}`,
        shape,
        /^ssm_(a|conv1d)$/.test(tensor) ? 'f32' : undefined,
      ]),
    ),
  ];
  const number = (count) => String(count).padStart(5, '0');
  const pathOf = (part) => join(folder, `${name}${parts > 1 ? `-${number(part + 1)}-of-${number(parts)}` : ''}.gguf`);
  for (let part = 0; part < parts; part++) {
    const split = parts > 1 && {
      'split.no': ['uint16', part],
      'split.count': ['uint16', parts],
      'split.tensors.count': ['int32', tensors.length],
    };
    const share = tensors.filter((_, index) => Math.floor((index * parts) / tensors.length) === part);
    writeGguf(pathOf(part), { ...(part === 0 && metadata), ...split }, share);
  }
  return pathOf(0);
}
