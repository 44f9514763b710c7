// Loading and rendering previews. previews.py describes their layers. The arithmetic mirrors
// enhance/adjustments.py and enhance/correction.py, on values in [0, 255].

const CHANNELS = [0, 1, 2];
const LAYER_NAMES = ["input", "result", "overflow", "temporalOffset", "parameters"];
const GRAY_SAMPLE_RADIUS = 3;
// The first channel of the `parameters` layer is 0 (uncorrected), 128 (grayscale) or 255 (color).
const MIN_GRAYSCALE_MODE = 64;
const MIN_COLOR_MODE = 192;

/** Called by each preview script, with the JSON that previews.py wrote. */
function onPreviewLoaded(encodedPreview) {
  document.currentScript.encodedPreview = encodedPreview;
}

function loadPreviewScript(filename) {
  return new Promise(resolve => {
    const script = createElement("script", { src: `.uie/previews/${filename}` });
    script.onload = script.onerror = () => {
      script.remove();
      resolve(script.encodedPreview);
    };
    document.head.append(script);
  });
}

function loadImage(url) {
  return new Promise((resolve, reject) => {
    const image = createElement("img", { src: url, onload: () => resolve(image), onerror: reject });
  });
}

/** Return the RGBA values of `image`, stretched to `width` x `height`. */
function readImagePixels(image, width, height) {
  const context = createElement("canvas", { width, height }).getContext("2d", { willReadFrequently: true });
  context.imageSmoothingEnabled = false;
  context.drawImage(image, 0, 0, width, height);
  return context.getImageData(0, 0, width, height).data;
}

function decodeSignedLayer(codes, { step, zero }) {
  return new Float32Array(codes).map(code => step * (code - zero));
}

/** Return the decoded layer, or null if it is 0 everywhere, which saves rendering time. */
function decodeTemporalOffset(codes, layer) {
  const hasOffset = codes.some((code, offset) => offset % 4 < 3 && code !== layer.zero);
  return hasOffset ? decodeSignedLayer(codes, layer) : null;
}

/** Return the decoded preview in `filename`, or null if the file is missing or damaged. */
async function loadPreview(filename) {
  try {
    const { layers, constants } = await loadPreviewScript(filename);
    const images = await Promise.all(LAYER_NAMES.map(name => loadImage(layers[name].url)));
    const { width, height } = images[0];
    const [input, result, overflow, temporalOffset, parameters] =
      images.map(image => readImagePixels(image, width, height));
    return {
      width,
      height,
      constants,
      input,
      parameters,
      change: decodeSignedLayer(overflow, layers.overflow).map((value, offset) => value + result[offset] - input[offset]),
      temporalOffset: decodeTemporalOffset(temporalOffset, layers.temporalOffset),
    };
  } catch {
    return null;
  }
}

/** Return the 3x4 matrix of `build_adjustment_matrix`. */
function buildAdjustmentMatrix({ exposure, warmth, tint, contrast, saturation }) {
  const constants = report.adjustmentConstants;
  const gains = CHANNELS.map(channel => Math.exp(
    exposure * constants.exposure[channel] + warmth * constants.warmth[channel] + tint * constants.tint[channel]));
  return CHANNELS.map(row => [
    ...CHANNELS.map(column => {
      const saturationWeight = (row === column ? saturation : 0) + (1 - saturation) * constants.luma[column];
      return contrast * saturationWeight * gains[column];
    }),
    255 * constants.pivot * (1 - contrast),
  ]);
}

/** Return how far the pixel at `pixelOffset` counts as clipped white, from 0 to 1. */
function computeWhiteness({ input, parameters, constants }, pixelOffset) {
  if (parameters[pixelOffset + 1] === 0) return 0; // white is protected only if there is a shoulder
  const [low, high] = constants.clippedHighlightRange;
  const minimum = Math.min(input[pixelOffset], input[pixelOffset + 1], input[pixelOffset + 2]) / 255;
  const fraction = clamp((minimum - low) / (high - low), 0, 1);
  return fraction * fraction * (3 - 2 * fraction);
}

/** Return `Correction.apply` at `strength`, without the adjustments, for the RGBA index `offset`. */
function getCorrectedValue(preview, offset, strength) {
  const value = preview.input[offset] + strength * preview.change[offset];
  if (!preview.temporalOffset) return value;
  const distanceFromWhite = Math.max(255 - value, 0);
  const headroom = preview.constants.temporalOffsetHeadroom * distanceFromWhite * distanceFromWhite / 255;
  const whiteness = computeWhiteness(preview, offset - offset % 4);
  return value + (1 - whiteness) * Math.min(strength * preview.temporalOffset[offset], headroom);
}

/** Return `apply_soft_clip` of `value`, the corrected `input`. `toe` and `shoulder` are widths. */
function applySoftClip(input, value, toe, shoulder) {
  const lower = Math.min(input, toe);
  const upper = Math.max(input, 255 - shoulder);
  if (value > upper) return upper + compressExcess(value - upper, 254 - upper);
  if (value < lower) return lower - compressExcess(lower - value, lower - 1);
  return value;
}

function compressExcess(excess, headroom) {
  return headroom > 0 ? headroom * excess / (headroom + excess) : 0;
}

/** Return the RGBA values of the result file for the slider `values`. */
function renderPreview(preview, values) {
  const { input, parameters } = preview;
  const softClipKnee = 255 * preview.constants.softClipKnee;
  const { strength } = values;
  const matrix = buildAdjustmentMatrix(values);
  const output = input.slice();
  for (let offset = 0; offset < output.length; offset += 4) {
    const mode = parameters[offset];
    if (mode < MIN_GRAYSCALE_MODE) continue;
    // The part of the shoulder beyond the knee fades out with the rest of the correction.
    const fullShoulder = parameters[offset + 1];
    const gate = parameters[offset + 2] / 255;
    const toe = Math.min(fullShoulder, softClipKnee);
    const shoulder = toe + (fullShoulder - toe) * Math.min(strength * gate, 1);
    const red = getCorrectedValue(preview, offset, strength);
    const green = getCorrectedValue(preview, offset + 1, strength);
    const blue = getCorrectedValue(preview, offset + 2, strength);
    for (let channel = 0; channel < 3; channel++) {
      const row = matrix[mode < MIN_COLOR_MODE ? 1 : channel];
      const adjustedValue = row[0] * red + row[1] * green + row[2] * blue + row[3];
      output[offset + channel] = applySoftClip(input[offset + channel], adjustedValue, toe, shoulder);
    }
  }
  return output;
}

/** Draw `pixels`, which are RGBA values of the size of `preview`. */
function drawPixels(canvas, { width, height }, pixels) {
  Object.assign(canvas, { width, height });
  canvas.getContext("2d").putImageData(new ImageData(pixels, width, height), 0, 0);
}

/** Return the `{warmth, tint}` that make the area around (x, y), each in [0, 1], neutral. */
function computeWhiteBalance(preview, strength, x, y) {
  const { width, height } = preview;
  const sums = [0, 0, 0];
  for (let dy = -GRAY_SAMPLE_RADIUS; dy <= GRAY_SAMPLE_RADIUS; dy++) {
    for (let dx = -GRAY_SAMPLE_RADIUS; dx <= GRAY_SAMPLE_RADIUS; dx++) {
      const row = clamp(Math.floor(y * height) + dy, 0, height - 1);
      const column = clamp(Math.floor(x * width) + dx, 0, width - 1);
      for (const channel of CHANNELS) {
        sums[channel] += Math.max(getCorrectedValue(preview, 4 * (row * width + column) + channel, strength), 1);
      }
    }
  }
  // Solve for the log gains of red and blue relative to green, by Cramer's rule.
  const subtractGreen = ([red, green, blue]) => ({ red: red - green, blue: blue - green });
  const computeDeterminant = (first, second) => first.red * second.blue - second.red * first.blue;
  const target = subtractGreen(sums.map(sum => -Math.log(sum)));
  const warmth = subtractGreen(report.adjustmentConstants.warmth);
  const tint = subtractGreen(report.adjustmentConstants.tint);
  const determinant = computeDeterminant(warmth, tint);
  return {
    warmth: roundToSlider("warmth", computeDeterminant(target, tint) / determinant),
    tint: roundToSlider("tint", computeDeterminant(warmth, target) / determinant),
  };
}

function roundToSlider(name, value) {
  const { min, max } = report.sliders[name];
  return Number(clamp(value, min, max).toFixed(2));
}
