// Seeded memory traces of known shape, for the tests and the benchmark.
export const MiB = 1024 ** 2;

/** Mulberry32, with the draws that the shapes need. */
export function random(seed) {
  let state = Math.imul(seed + 1, 0x9e3779b1);
  const next = () => {
    state = (state + 0x6d2b79f5) | 0;
    let bits = Math.imul(state ^ (state >>> 15), state | 1);
    bits ^= bits + Math.imul(bits ^ (bits >>> 7), bits | 61);
    return ((bits ^ (bits >>> 14)) >>> 0) / 2 ** 32;
  };
  return {
    next,
    between: (low, high) => low + next() * (high - low),
    /** As likely in each octave, so that the hard small values are well covered. */
    scale: (low, high) => low * (high / low) ** next(),
    normal: () => Math.sqrt(-2 * Math.log(1 - next())) * Math.cos(2 * Math.PI * next()),
  };
}

/** Regular or random, of one height or many, from single readings to minutes long, up to 60% of the time. */
function bursts(draw) {
  const [height, duty, varied] = [draw.scale(200, 8000), draw.between(0.05, 0.6), draw.next() < 0.5];
  const size = () => height * (varied ? draw.between(0.2, 1) : 1);
  if (draw.next() < 0.4) {
    const [period, phase] = [draw.scale(0.5, 5), draw.next()];
    return (minute) => ((minute / period + phase) % 1 < duty ? size() : 0);
  }
  if (draw.next() < 0.5) return () => (draw.next() < duty ? size() : 0);
  const length = draw.scale(0.2, 1);
  let [level, until] = [1, 0];
  return (minute) => {
    while (minute >= until) {
      level = level > 0 ? 0 : size();
      until += draw.between(0.2, 1.8) * (level > 0 ? length : (length * (1 - duty)) / duty);
    }
    return level;
  };
}

function steady(draw) {
  const rate = draw.next() < 0.25 ? 80 : draw.scale(80, 800);
  return (minute) => rate * minute;
}

/** Each makes a function from the minute of a 20-minute run to MiB above the baseline. */
export const SOUND = {
  flat: () => () => 0,
  bursts,
  'warming cache'(draw) {
    const [size, constant, full] = [draw.scale(300, 8000), draw.between(0.3, 4), draw.between(1, 12)];
    if (draw.next() < 0.3) return (minute) => size * Math.min(1, minute / full);
    return (minute) => size * (1 - Math.exp(-minute / constant));
  },
  'early step'(draw) {
    const [height, at] = [draw.scale(200, 8000), draw.between(0.5, 10)];
    return (minute) => (minute >= at ? height : 0);
  },
  sawtooth(draw) {
    const [height, period, phase] = [draw.scale(200, 5000), draw.scale(0.5, 8), draw.next()];
    return (minute) => height * ((minute / period + phase) % 1);
  },
};

export const LEAKING = {
  steady,
  stairs(draw) {
    const [leak, width, phase] = [steady(draw), draw.between(0.5, 7), draw.next()];
    return (minute) => leak(width * Math.floor(minute / width + phase));
  },
  'under bursts'(draw) {
    const [leak, burst] = [steady(draw), bursts(draw)];
    return (minute) => leak(minute) + burst(minute);
  },
  'starting late'(draw) {
    const [leak, start] = [steady(draw), draw.between(5, 16)];
    return (minute) => leak(Math.max(0, minute - start));
  },
};

/** Samples of `mibAt(minute)`, by default as a run at the default settings takes them. */
export function sample(mibAt, { minutes = 20, pollMs = 10_000, totalMiB = 81_920 } = {}) {
  return Array.from({ length: Math.round((minutes * 60_000) / pollMs) + 1 }, (_, index) => ({
    atMs: index * pollMs,
    usedBytes: Math.round(mibAt((index * pollMs) / 60_000)) * MiB,
    totalBytes: totalMiB * MiB,
  }));
}

/** One trace of a shape, with noise of 2 to 80 MiB: normal, even, or drifting from one reading to the next. */
export function trace(shape, seed, options) {
  const draw = random(seed);
  const [baseline, deviation, kind] = [draw.between(1000, 9000), draw.scale(2, 80), draw.next()];
  const mibAt = shape(draw);
  let drift = 0;
  const noise = () => {
    if (kind < 0.6) return draw.normal();
    if (kind < 0.85) return draw.between(-1.73, 1.73);
    drift = 0.6 * drift + 0.8 * draw.normal();
    return drift;
  };
  return sample((minute) => baseline + mibAt(minute) + deviation * noise(), options);
}

/** `count` traces of every shape, each with the `slope` status that it deserves. */
export function* corpus(firstSeed, count) {
  let seed = firstSeed;
  for (const [name, shape] of Object.entries({ ...SOUND, ...LEAKING })) {
    for (let made = 0; made < count; made++, seed++) {
      yield { name, seed, expected: name in SOUND ? 'pass' : 'fail', samples: trace(shape, seed) };
    }
  }
}
