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

/** A job that repeats itself: a floor, then a few levels and ramps. From a few seconds to two fifths of the run. */
function cycles(draw) {
  const [height, period, phase, idle] = [
    draw.scale(200, 50_000),
    draw.scale(0.3, 8),
    draw.next(),
    draw.between(0.1, 0.5),
  ];
  const stages = Array.from({ length: Math.floor(draw.between(1, 8)) }, () => {
    const from = draw.between(0.1, 1);
    return [from, draw.next() < 0.3 ? draw.between(0.1, 1) : from];
  });
  return (minute) => {
    const place = ((((minute / period + phase) % 1) - idle) / (1 - idle)) * stages.length;
    const [from, to] = stages[Math.floor(place)] ?? [0, 0];
    return height * (from + (to - from) * (place % 1));
  };
}

function steady(draw, stretch) {
  const rate = draw.next() < 0.25 ? 80 : draw.scale(80, 800);
  return (minute) => rate * stretch * minute;
}

/**
 * Each makes a function from the minute of a 20-minute run to MiB above the baseline. For a run of another length,
 * `stretch` is how long each of those minutes really lasts, so that a rate stays what it is.
 */
export const SOUND = {
  flat: () => () => 0,
  bursts,
  'warming cache'(draw, stretch) {
    const [size, constant, full] = [draw.scale(300, 8000), draw.between(0.3, 4), draw.between(1, 12)];
    if (draw.next() < 0.3) return (minute) => size * Math.min(1, minute / full);
    return (minute) => size * Math.min(1, stretch) * (1 - Math.exp(-minute / constant));
  },
  'early step'(draw) {
    const [height, at] = [draw.scale(200, 8000), draw.between(0.5, 10)];
    return (minute) => (minute >= at ? height : 0);
  },
  sawtooth(draw, _, quiet = 1) {
    const [height, period, phase] = [draw.scale(200, 5000), draw.scale(0.5, 8), draw.next()];
    return (minute) => quiet * height * ((minute / period + phase) % 1);
  },
  cycles,
  'start-up'(draw) {
    const [model, at, loading] = [draw.scale(2000, 40_000), draw.between(0.5, 14), draw.scale(0.05, 1)];
    return (minute) => (minute < at ? 0 : minute < at + loading ? 400 + (800 * (minute - at)) / loading : model);
  },
};

const under = (cover) => (draw, stretch) => {
  const [leak, over] = [steady(draw, stretch), cover(draw)];
  return (minute) => leak(minute) + over(minute);
};

export const LEAKING = {
  steady,
  stairs(draw, stretch) {
    const [leak, width, phase] = [steady(draw, stretch), draw.between(0.5, 7), draw.next()];
    return (minute) => leak(width * Math.floor(minute / width + phase));
  },
  'under bursts': under(bursts),
  'under cycles': under(cycles),
  'starting late'(draw, stretch) {
    const [leak, start] = [steady(draw, stretch), draw.between(5, 16)];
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

/** Noise of 2 to 80 MiB: normal, even, or drifting from one reading to the next. */
function noiseOf(draw) {
  const [deviation, kind] = [draw.scale(2, 80), draw.next()];
  let drift = 0;
  return () => {
    if (kind < 0.6) return deviation * draw.normal();
    if (kind < 0.85) return deviation * draw.between(-1.73, 1.73);
    drift = 0.6 * drift + 0.8 * draw.normal();
    return deviation * drift;
  };
}

/** One trace of a shape, read at an even pace. */
export function trace(shape, seed, options) {
  const draw = random(seed);
  const [baseline, noise, mibAt] = [draw.between(1000, 9000), noiseOf(draw), shape(draw, 1)];
  return sample((minute) => baseline + mibAt(minute) + noise(), options);
}

/** The minutes of a 20-minute run at which it is read: evenly, at random or at two paces, with up to two gaps. */
function unevenMinutes(draw) {
  const [step, kind, change] = [draw.scale(0.02, 1 / 6), draw.next(), draw.between(4, 16)];
  const [before, after] = draw.next() < 0.5 ? [1, 1 / draw.scale(2, 30)] : [1 / draw.scale(2, 30), 1];
  const gaps = Array.from({ length: Math.floor(draw.between(0, 3)) }, () => [draw.between(1, 17), draw.scale(0.5, 2)]);
  const minutes = [];
  for (let minute = 0; minute <= 20; ) {
    if (!gaps.some(([from, length]) => minute > from && minute < from + length)) minutes.push(minute);
    minute += step * (kind < 0.3 ? 1 : kind < 0.6 ? draw.between(0.1, 1.9) : minute < change ? before : after);
  }
  return minutes;
}

/**
 * One trace of a shape, in a run of 1 to 60 minutes that is read unevenly. A third have no noise, like most real logs.
 * In a short run a leak adds little, so what blurs the floor shrinks with it: the noise, and a sawtooth, whose troughs fall
 * between readings. A `thin` trace keeps both whole and has at most 40 readings, so that it often cannot tell.
 */
export function unevenTrace(shape, seed, { thin = false } = {}) {
  const draw = random(seed);
  const stretch = (draw.scale(1, 60) - 0.5) / 19.5;
  const quiet = thin ? 1 : Math.min(1, stretch);
  const loudness = !thin && draw.next() < 1 / 3 ? 0 : quiet;
  const [baseline, noise, mibAt] = [draw.between(1000, 9000), noiseOf(draw), shape(draw, stretch, quiet)];
  const minutes = unevenMinutes(draw).filter((_, index, all) => !thin || index % Math.ceil(all.length / 40) === 0);
  return minutes.map((minute) => ({
    // The warm-up keeps its 30 seconds.
    atMs: Math.round(60_000 * (minute < 0.5 ? minute : 0.5 + (minute - 0.5) * stretch)),
    usedBytes: Math.round(baseline + mibAt(minute) + loudness * noise()) * MiB,
    totalBytes: 81_920 * MiB,
  }));
}

/** `count` traces of every shape from `make`, each with the `slope` status that it deserves. */
export function* corpus(firstSeed, count, make = trace) {
  let seed = firstSeed;
  for (const [name, shape] of Object.entries({ ...SOUND, ...LEAKING })) {
    for (let made = 0; made < count; made++, seed++) {
      yield { name, seed, expected: name in SOUND ? 'pass' : 'fail', samples: make(shape, seed) };
    }
  }
}
