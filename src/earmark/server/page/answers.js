// An answer in words. With no name, `probability` is still the best candidate's, so a high one is no sure stranger.

import { el, label } from "./dom.js";

const LIKELY = 0.5;

export const isUnsure = ({ speaker, probability }) => speaker === null && probability >= LIKELY;

// `nearest` is the best candidate's name, where the answer gives it.
export function verdict(answer, nearest) {
  if (answer.speaker !== null) return label(answer.speaker);
  if (!isUnsure(answer)) return el("i", {}, "A stranger");
  return nearest ? el("span", {}, "Not sure; probably ", label(nearest)) : el("i", {}, "Not sure who");
}
